/* Reads problem strings: comma-separated key=value pairs, in any order and case, with spaces
 * allowed round every word and number. docs/command.md lists the keys. */
#ifndef VOX_OPS_TEXT_READER_H
#define VOX_OPS_TEXT_READER_H

#include "ops/text/words.h"
#include "planner/operation.h"

enum { VOX_MOST_KEYS = 64 };

/* The first failure sticks, and later reads give harmless values, so callers check once. A `key` is
 * an index in `keys`. */
typedef struct vox_reader {
    const char *const *keys;          /* ends with NULL */
    const char *value[VOX_MOST_KEYS]; /* NULL if not given */
    int rank;
    vox_status status;
    char copies[2][VOX_PROBLEM_TEXT];
} vox_reader;

/* False for a NULL text. */
bool vox_has_key(const char *text, const char *key);

/* Notes the pairs of both strings. The first `needed` keys must be there, as `wanted` says. */
vox_status vox_reader_open(vox_reader *r, const char *text, const char *overrides, int needed,
                           const char *wanted);

void vox_reject(vox_reader *r, int key, const char *cause);
char *vox_trimmed(char *text);
int vox_choose_word(vox_reader *r, int key, const char *word, const char *const *words);
int vox_read_word(vox_reader *r, int key, const char *const *words);
vox_layout vox_read_layout(vox_reader *r, int key);
vox_dtype vox_read_dtype(vox_reader *r, int key, vox_dtype usual);

/* An optional operand's type: "no", "yes" for the usual one, or a type's name. */
vox_dtype vox_read_presence(vox_reader *r, int key, vox_dtype usual);

/* Reads "AxBxC" and returns the count. If `after` is not NULL, each item may be "before:after". */
int vox_read_list(vox_reader *r, int key, int most, int64_t *values, int64_t *after);

int64_t vox_checked_size(vox_reader *r, int key, int64_t size);
int64_t vox_read_size(vox_reader *r, int key, int64_t usual);

/* Reads a size into the last of three axes, and returns how many there are. */
int vox_read_input(vox_reader *r, int key, int64_t size[3]);

double vox_read_number(vox_reader *r, int key, double usual);

/* The keys "activation" and "slope". */
void vox_read_activation(vox_reader *r, vox_problem *p);

/* The key "align", and each role's "_strides" and "_align". */
void vox_read_views(vox_reader *r, vox_problem *p);

#endif
