/* Reads a table of problems as a person or a spreadsheet saved it. The command compiles this file
 * too.
 *
 * A header is a line with a `problem` cell. It sets the separator (tab, semicolon or comma) and the
 * columns' order until the next one. Cells may be quoted and padded. Blank rows are passed over,
 * and titles above the first header and lines that start with # are notes. */
#ifndef VOX_BASE_SHEET_H
#define VOX_BASE_SHEET_H

#include <stdbool.h>
#include <stddef.h>

enum { VOX_ROW_BYTES = 16384, VOX_MOST_CELLS = 256, VOX_MOST_NAMES = 6 };

/* The columns that a reader wants. */
typedef struct vox_columns {
    const char *names[VOX_MOST_NAMES]; /* those that every row has come first */
    int required;
    char separator; /* of rows under no header, whose cells are in the order above; 0: one cell */
} vox_columns;

typedef struct vox_header {
    char separator;
    int place[VOX_MOST_NAMES];   /* of each wanted column among the cells, or -1 */
    int ordinal[VOX_MOST_NAMES]; /* the same, counting only cells that are not empty */
    int width, filled;           /* the header's cells, and those that are not empty */
} vox_header;

typedef enum vox_line_kind {
    VOX_SHEET_END,
    VOX_SHEET_NOTE,   /* `text` holds it */
    VOX_SHEET_HEADER, /* it has the required columns */
    VOX_SHEET_ROW,    /* `cell` holds it */
    VOX_SHEET_FLAW,   /* `text` names the cause; reading can go on */
} vox_line_kind;

typedef struct vox_sheet {
    size_t line;                /* where the latest line starts, from 1 */
    char *cell[VOX_MOST_NAMES]; /* by name; empty if absent. The caller may change them */
    bool has_spare_cells;       /* the row has more cells than its header */
    char text[VOX_ROW_BYTES];
    vox_header header;

    const vox_columns *columns;
    const char *rest;
    size_t next_line;
    bool awaits_header;
} vox_sheet;

/* Starts on a UTF-8 text, which must outlive the reading. */
void vox_sheet_open(vox_sheet *sheet, const vox_columns *columns, const char *text);

vox_line_kind vox_sheet_next(vox_sheet *sheet);

#endif
