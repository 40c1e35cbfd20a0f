/* One JSON line for each problem. */
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "command.h"

/* Bytes that are not UTF-8, as from a file in a legacy encoding, become question marks. */
static json_t *string_or_null(const char *text) {
    if (!text) return json_null();
    json_t *string = json_string(text);
    if (string) return string;
    char *copy = vox_message("%s", text);
    for (char *at = copy; *at; at++)
        if (*at & 0x80) *at = '?';
    string = json_string(copy);
    free(copy);
    return string;
}

static void set_text(json_t *object, const char *key, const char *text) {
    json_object_set_new(object, key, string_or_null(text));
}

static void set_number(json_t *object, const char *key, double value) {
    json_object_set_new(object, key, isfinite(value) ? json_real(value) : json_null());
}

static void print_line(json_t *object) {
    json_dumpf(vox_needed(object), stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(object);
}

static void add_outcome(json_t *object, const candidate *c) {
    json_object_set_new(object, "workspace", json_integer((json_int_t)c->info->workspace));
    if (c->seconds > 0) set_number(object, "us", c->seconds * 1e6);
    if (c->info->available) set_number(object, "estimate_us", c->info->seconds * 1e6);
    if (c->verdict.struct_size) {
        set_number(object, "error", c->verdict.error);
        set_number(object, "bound", c->verdict.bound);
        json_object_set_new(object, "passed", json_boolean(c->verdict.passed));
    }
    if (c->skipped) set_text(object, "skipped", c->skipped);
    if (c->failure) set_text(object, "failure", c->failure);
}

static json_t *describe(const candidate *c) {
    json_t *object = json_object(), *attributes = json_array();
    for (uint32_t bit = 1; vox_attribute_name(bit); bit *= 2)
        if (c->info->attributes & bit)
            json_array_append_new(attributes, json_string(vox_attribute_name(bit)));
    set_text(object, "name", c->info->name);
    set_text(object, "policy", c->info->policy);
    json_object_set_new(object, "available", json_boolean(c->info->available));
    json_object_set_new(object, "qualifies", json_boolean(c->info->qualifies));
    set_text(object, "reason", c->info->reason);
    json_object_set_new(object, "attributes", attributes);
    add_outcome(object, c);
    return object;
}

/* Copies a key that every problem string has, given as ",key=". */
static void copy_key(json_t *object, const char *text, const char *key) {
    const char *value = strstr(text, key) + strlen(key);
    json_object_setn_new(object, key + 1, strlen(key) - 2,
                         json_stringn(value, strcspn(value, ",")));
}

void vox_print_json(const settings *s, const job *j) {
    if (s->verb == BENCH && j->exit_code) return; /* a line without a time would only mislead */
    json_t *line = json_object();
    if (j->layer || s->verb == BENCH) set_text(line, "layer", j->layer);
    set_text(line, "problem", j->text);
    if (s->verb == BENCH) {
        copy_key(line, j->text, ",dtype=");
        copy_key(line, j->text, ",layout=");
        copy_key(line, j->text, ",pass=");
        set_text(line, "algo", j->chosen->policy);
        add_outcome(line, &j->candidates[0]);
    } else {
        set_text(line, "chosen", j->chosen ? j->chosen->policy : NULL);
        json_t *algos = json_array();
        for (size_t i = 0; i < j->count; i++)
            json_array_append_new(algos, describe(&j->candidates[i]));
        json_object_set_new(line, "algos", algos);
        if (j->failure) set_text(line, "failure", j->failure);
    }
    print_line(line);
}

void vox_print_info_json(const char *lines) {
    json_t *object = json_object();
    char *copy = vox_message("%s", lines);
    for (char *rest = copy; rest;) {
        char *value = strsep(&rest, "\n");
        const char *key = strsep(&value, ":");
        if (value) set_text(object, key, value + strspn(value, " "));
    }
    free(copy);
    print_line(object);
}
