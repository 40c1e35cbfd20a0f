/* Text that a terminal shows and does not obey. The command compiles this file too. */
#ifndef VOX_BASE_PRINTABLE_H
#define VOX_BASE_PRINTABLE_H

#include <stddef.h>

enum { VOX_ESCAPE_BYTES = 4 }; /* the most that one byte becomes */

/* Copies as much of the text as fits. Bytes that are not UTF-8, control characters other than those
 * in `kept`, and marks that reorder a line are spelt out, as in \x1b. */
void vox_copy_printable(char *to, size_t capacity, const char *text, const char *kept);

#endif
