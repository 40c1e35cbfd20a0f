/* The command line. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"

static const char usage[] =
    "usage: voxdnn algos|profile|bench|check|warm PROBLEM|FILE... [options]\n"
    "       voxdnn info [options]\n"
    "       voxdnn tuning show|export [FILE]|import FILE|clear\n"
    "\n"
    "  algos     list the algorithm pack and the pick\n"
    "  profile   also run, verify and rank them\n"
    "  bench     verify and time the pick\n"
    "  check     compare every available algorithm with the reference\n"
    "  warm      compile the pick's kernels into the cache\n"
    "  info      describe the device, its libraries and the cache\n"
    "  tuning    the store of measurements that VOXDNN_STRATEGY=cached and profile use\n"
    "\n"
    "A problem: n=2,c=32,k=32,in=64x64x64,filter=3x3x3,pad=1,dtype=bf16,layout=ndhwc,pass=fwd\n"
    "A file has one problem a line, or is a table with a problem column. - is standard input.\n"
    "\n"
    "  --device cpu|cuda[:N]|sm_NN  default: the GPU if there is one; sm_NN only plans and "
    "compiles\n"
    "  --workspace-limit 64MiB\n"
    "  --require A,B                attributes that an algorithm must have\n"
    "  --forbid A,B                 attributes that it may not have\n"
    "  --allow A,B                  lift a default, as in --allow reduced_precision\n"
    "  --algo POLICIES              as VOXDNN_ALGO; profile, check and warm --all try only these\n"
    "  --set dtype=bf16,pass=fwd    replace keys of every problem; repeat for more configurations\n"
    "  --multiplier FILE            take every product from this table\n"
    "  --only TEXT                  only the rows whose family, layer or problem holds TEXT\n"
    "  --variants                   algos, profile, check: every variant of each algorithm\n"
    "  --all                        warm: every variant of each algorithm\n"
    "  --packed                     bench, profile: time with the filter packed beforehand\n"
    "  --save                       profile: remember the times in the tuning store\n"
    "  --shared-batch N             choose, and save, as for a batch of N\n"
    "  --batch-invariant            equal samples give equal bits in any batch\n"
    "  --json                       one JSON line for each problem\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0 success, 1 a failed check or no qualifying algorithm, 2 bad input.\n";

static const char *const verbs[] = {"algos", "profile", "bench", "check", "warm", "info", "tuning"};

static const struct option options[] = {
    {"device", required_argument, NULL, 'd'},
    {"workspace-limit", required_argument, NULL, 'w'},
    {"require", required_argument, NULL, 'r'},
    {"forbid", required_argument, NULL, 'f'},
    {"allow", required_argument, NULL, 'l'},
    {"algo", required_argument, NULL, 'a'},
    {"set", required_argument, NULL, 's'},
    {"only", required_argument, NULL, 'o'},
    {"variants", no_argument, NULL, 'v'},
    {"all", no_argument, NULL, 'A'},
    {"packed", no_argument, NULL, 'p'},
    {"json", no_argument, NULL, 'j'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {"multiplier", required_argument, NULL, 'm'},
    {"save", no_argument, NULL, 'S'},
    {"shared-batch", required_argument, NULL, 'b'},
    {"batch-invariant", no_argument, NULL, 'i'},
    {0},
};

_Noreturn static void misuse(const char *subject, const char *cause) {
    vox_complain("%s: %s", subject, cause);
    fputs("Try voxdnn --help.\n", stderr);
    exit(BAD_INPUT);
}

static void add_attributes(const char *option, uint32_t *mask) {
    uint32_t attributes;
    if (vox_attributes_parse(optarg, &attributes)) misuse(option, vox_last_error());
    *mask |= attributes;
}

static int64_t read_batch(void) {
    char *end;
    const long long batch = strtoll(optarg, &end, 10);
    if (*end || batch < 1) misuse("--shared-batch", "must be a whole number from 1");
    return batch;
}

static void read_option(settings *s, int letter) {
    switch (letter) {
    case 'd': s->device = optarg; break;
    case 'w':
        if (vox_bytes_parse(optarg, &s->options.workspace_limit))
            misuse("--workspace-limit", vox_last_error());
        break;
    case 'r': add_attributes("--require", &s->options.require); break;
    case 'f': add_attributes("--forbid", &s->options.forbid); break;
    case 'l': add_attributes("--allow", &s->options.allow); break;
    case 'a': s->options.policy = optarg; break;
    case 's': s->sets[s->set_count++] = optarg; break;
    case 'm':
        if (vox_multiplier_load(optarg, &s->multiplier)) misuse("--multiplier", vox_last_error());
        break;
    case 'o': s->only = optarg; break;
    case 'v': s->variants = true; break;
    case 'A': s->all = s->variants = true; break;
    case 'p': s->packed = true; break;
    case 'S': s->save = true; break;
    case 'b': s->options.shared_batch = read_batch(); break;
    case 'i': s->options.batch_invariant = 1; break;
    case 'j': s->json = true; break;
    case 'h': fputs(usage, stdout); exit(SUCCEEDED);
    case 'V': printf("voxdnn %s\n", vox_version()); exit(SUCCEEDED);
    }
}

/* getopt's own messages would print the word as it is. */
static int next_option(int argc, char **argv) {
    const int letter = getopt_long(argc, argv, ":h", options, NULL);
    if (letter == ':') misuse(argv[optind - 1], "needs a value");
    if (letter != '?') return letter;
    if (strncmp(argv[optind - 1], "--", 2) != 0 || (optopt && !strchr(argv[optind - 1], '=')))
        misuse((char[]){'-', (char)optopt, 0}, "is not an option");
    misuse(argv[optind - 1], optopt ? "takes no value" : "is not an option, or starts several");
}

static verb read_verb(const char *word) {
    for (int i = ALGOS; i <= TUNING; i++)
        if (!strcmp(word, verbs[i])) return (verb)i;
    misuse(word, "not one of algos, profile, bench, check, warm, info and tuning");
}

settings vox_read_arguments(int argc, char **argv) {
    static settings s; /* so that its memory is still in reach after an early exit */
    s.options = vox_options_default();
    s.sets = vox_needed(calloc(argc + 1, sizeof *s.sets));
    for (int letter; (letter = next_option(argc, argv)) != -1;) read_option(&s, letter);
    if (!s.set_count) s.set_count = 1;
    if (optind == argc) {
        fputs(usage, stderr);
        exit(BAD_INPUT);
    }
    s.verb = read_verb(argv[optind]);
    s.sources = argv + optind + 1;
    s.source_count = argc - optind - 1;
    if (s.verb == INFO && s.source_count) misuse("info", "takes no problem");
    if (s.save && s.verb != PROFILE) misuse("--save", "goes with profile");
    if (s.verb < INFO && !s.source_count) misuse(verbs[s.verb], "needs a problem or a file");
    if (s.verb == BENCH && s.variants)
        misuse("bench", "times the pick alone; use profile --variants");
    return s;
}
