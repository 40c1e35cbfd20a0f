/* Tables for people to read. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"

enum { BAR_WIDTH = 20 };

void vox_show_progress(const char *doing, size_t done, size_t total) {
    if (total == 1 || !isatty(STDERR_FILENO)) return;
    if (total)
        fprintf(stderr, "\r\033[K%s %zu of %zu", doing, done, total);
    else
        fputs("\r\033[K", stderr);
}

static const char *label(const candidate *c) {
    return c->info->policy ? c->info->policy : c->info->name;
}

/* Timed ones first, fastest first; then the available by their estimates; then the rest. */
static int by_rank(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    if ((a->seconds > 0) != (b->seconds > 0)) return a->seconds > 0 ? -1 : 1;
    if (a->seconds != b->seconds) return a->seconds < b->seconds ? -1 : 1;
    if (a->info->available != b->info->available) return a->info->available ? -1 : 1;
    if (a->info->available && a->info->seconds != b->info->seconds)
        return a->info->seconds < b->info->seconds ? -1 : 1;
    return strcmp(label(a), label(b));
}

static void print_bytes(size_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1024 && unit < 4; unit++) value /= 1024;
    printf(" %6.*f %-3s", unit ? 1 : 0, value, units[unit]);
}

static void print_attributes(uint32_t attributes) {
    const char *separator = "  ";
    for (uint32_t bit = 1; vox_attribute_name(bit); bit *= 2)
        if (attributes & bit) {
            printf("%s%s", separator, vox_attribute_name(bit));
            separator = ",";
        }
}

static double teraflops(const job *j, const candidate *c) {
    return vox_problem_flops(&j->problem) / c->seconds * 1e-12;
}

static void print_timing(const job *j, const candidate *c) {
    if (c->seconds <= 0) {
        printf(" %11s %8s %*s", "-", "-", BAR_WIDTH, "");
        return;
    }
    printf(" %11.1f %8.3g ", c->seconds * 1e6, teraflops(j, c));
    const double filled = ceil(BAR_WIDTH * j->candidates[0].seconds / c->seconds - 0.01);
    for (int i = 0; i < BAR_WIDTH; i++) putchar(i < filled ? '#' : ' ');
}

static void print_cause(const char *before, const char *cause, const char *after) {
    fputs(before, stdout);
    vox_print_lines(cause);
    fputs(after, stdout);
}

static void print_row(const settings *s, const job *j, const candidate *c, int width) {
    const vox_algo_info *info = c->info;
    const bool chosen = j->chosen && info->policy && !strcmp(info->policy, j->chosen->policy);
    printf("%c %-*s", chosen ? '*' : ' ', width, label(c));
    if (!info->available) {
        print_cause(" unavailable: ", info->reason, "\n");
        return;
    }
    if (s->verb == PROFILE) print_timing(j, c);
    printf(" %11.1f", info->seconds * 1e6);
    if (c->verdict.struct_size)
        printf(" %8.1e", c->verdict.error);
    else if (s->verb != ALGOS)
        printf(" %8s", "-");
    if (s->verb == CHECK)
        printf(" %-7s", c->failure ? "FAILED" : c->verdict.passed ? "ok" : "skipped");
    print_bytes(info->workspace);
    print_attributes(info->attributes);
    if (c->failure)
        print_cause("  FAILED: ", c->failure, "");
    else if (c->skipped)
        print_cause("  (not run: ", c->skipped, ")");
    else if (info->reason)
        print_cause("  (", info->reason, ")");
    putchar('\n');
}

static void print_table(const settings *s, job *j) {
    qsort(j->candidates, j->count, sizeof(candidate), by_rank);
    int width = (int)strlen("algorithm (* the pick)");
    for (size_t i = 0; i < j->count; i++)
        if ((int)strlen(label(&j->candidates[i])) > width)
            width = (int)strlen(label(&j->candidates[i]));
    if (j->layer) vox_print_name(j->layer, 0);
    printf("%s%s\n  %-*s", j->layer ? ": " : "", j->text, width, "algorithm (* the pick)");
    if (s->verb == PROFILE) printf(" %11s %8s %-*s", "time us", "TFLOP/s", BAR_WIDTH, "speed");
    printf(" %11s", "estimate us");
    if (s->verb != ALGOS) printf(" %8s", "error");
    if (s->verb == CHECK) printf(" %-7s", "result");
    printf(" %10s  attributes\n", "workspace");
    for (size_t i = 0; i < j->count; i++) print_row(s, j, &j->candidates[i], width);
    putchar('\n');
}

static void print_bench(const settings *s, const job *j) {
    const candidate *c = &j->candidates[0];
    if (j->layer) vox_print_name(j->layer, 28);
    printf("%11.1f us %8.3g TFLOP/s", c->seconds * 1e6, teraflops(j, c));
    print_bytes(c->info->workspace);
    printf("  %-24s", label(c));
    if (!j->layer || s->set_count > 1)
        printf(" %s", j->layer ? strstr(j->text, "dtype=") : j->text);
    putchar('\n');
}

static void print_warm(const job *j) {
    vox_print_name(j->layer ? j->layer : j->text, 0);
    putchar(':');
    for (size_t i = 0; i < j->count; i++)
        if (j->candidates[i].plan) printf(" %s", label(&j->candidates[i]));
    putchar('\n');
}

void vox_print_text(const settings *s, job *j) {
    if (!j->count) return;
    if (s->verb == WARM)
        print_warm(j);
    else if (s->verb != BENCH)
        print_table(s, j);
    else if (!j->exit_code)
        print_bench(s, j);
}
