#include "planner/policy.h"

#include <string.h>

#include "base/error.h"

#define LOWER_NAME "abcdefghijklmnopqrstuvwxyz0123456789_"

typedef struct parser {
    vox_pool *pool;
    const char *at;
    const char *expected; /* set by the first mistake */
} parser;

static bool mistake(parser *p, const char *expected) {
    p->expected = expected;
    return false;
}

static bool accept(parser *p, char mark) {
    p->at += strspn(p->at, " \t");
    if (*p->at != mark) return false;
    if (mark) p->at++;
    return true;
}

static bool read_word(parser *p, char word[VOX_NAME_BYTES], const char *what) {
    p->at += strspn(p->at, " \t");
    const size_t length = strspn(p->at, LOWER_NAME "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (length == 0 || length >= VOX_NAME_BYTES) return mistake(p, what);
    memcpy(word, p->at, length);
    p->at += length;
    return true;
}

static vox_policy *read_name(parser *p) {
    vox_policy *policy = vox_pool_copy(p->pool, NULL, sizeof *policy);
    return policy && read_word(p, policy->name, "an algorithm's name") ? policy : NULL;
}

static vox_policy *read_policy(parser *p, int nesting);

static bool read_children(parser *p, vox_policy *parent, int nesting) {
    if (nesting > VOX_MAX_NESTING) return mistake(p, "at most four nested wrappers");
    const bool several = accept(p, '(');
    const vox_policy **link = &parent->children;
    do {
        vox_policy *child = read_policy(p, nesting);
        if (!child) return false;
        *link = child;
        link = &child->next;
        parent->child_count++;
    } while (several && accept(p, ';'));
    return !several || accept(p, ')') || mistake(p, "';' or ')'");
}

static bool read_variant(parser *p, vox_policy *policy) {
    return read_word(p, policy->variant, "a variant's name") &&
           (accept(p, ']') || mistake(p, "']'"));
}

static vox_policy *read_policy(parser *p, int nesting) {
    vox_policy *policy = read_name(p);
    if (!policy) return NULL;
    if (strcmp(policy->name, "auto") == 0) {
        policy->name[0] = '\0';
        return policy;
    }
    if (accept(p, '[') && !read_variant(p, policy)) return NULL;
    if (accept(p, '/') && !read_children(p, policy, nesting + 1)) return NULL;
    return policy;
}

static bool read_list(parser *p, vox_policy_list *list) {
    const vox_policy **links[2] = {&list->choices, &list->excluded};
    do {
        const bool excludes = accept(p, '-');
        vox_policy *item = excludes ? read_name(p) : read_policy(p, 0);
        if (!item) return false;
        *links[excludes] = item;
        links[excludes] = &item->next;
    } while (accept(p, ','));
    return accept(p, '\0') || mistake(p, "',' or the end");
}

vox_status vox_policy_parse(vox_pool *pool, const char *source, const char *text,
                            vox_policy_list *list) {
    static const vox_policy automatic;
    *list = (vox_policy_list){.choices = &automatic};
    if (!text || !text[0]) return VOX_OK;
    if (strnlen(text, VOX_POLICY_BYTES) == VOX_POLICY_BYTES)
        return vox_fail(VOX_BAD_ARGUMENT, "%s: is longer than %d bytes", source,
                        VOX_POLICY_BYTES - 1);
    parser p = {.pool = pool, .at = text};
    if (read_list(&p, list)) return VOX_OK;
    if (!p.expected) return vox_no_memory();
    return vox_fail(VOX_BAD_ARGUMENT, "%s: expected %s at character %td of '%.200s'", source,
                    p.expected, p.at - text + 1, text);
}

bool vox_is_algorithm_name(const char *name) {
    const size_t length = strspn(name, LOWER_NAME);
    return length > 0 && length < VOX_NAME_BYTES && !name[length] && strcmp(name, "auto") != 0;
}
