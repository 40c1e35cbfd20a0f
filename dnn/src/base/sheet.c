#include "sheet.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define PADDING " \t;,\""
#define TOO_LONG "a line may have at most 16383 bytes"

/* One row, which goes on over line ends within quotes. */
typedef struct row {
    char *cells[VOX_MOST_CELLS];
    int count;       /* up to the last that is not empty */
    const char *end; /* in the input */
    const char *flaw;
} row;

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool ends_line(char c) { return !c || c == '\n' || c == '\r'; }

/* The bytes of a space, which may be of the no-break kinds that spreadsheets and web pages use. */
static int space_length(const char *text) {
    if (!(*text & 0x80)) return *text == ' ';
    return starts_with(text, "\u00a0") ? 2 : starts_with(text, "\u202f") ? 3 : 0;
}

static const char *past_spaces(const char *text, char separator) {
    for (int length; (length = *text == '\t' ? separator != '\t' : space_length(text));)
        text += length;
    return text;
}

/* The quote that closes a cell. One on a later line counts only if it ends the cell, so that a
 * stray quote does not swallow rows. */
static const char *closing_quote(const char *open, char separator) {
    const char *quote = strchr(open + 1, '"');
    while (quote && quote[1] == '"') quote = strchr(quote + 2, '"');
    if (!quote || quote < open + strcspn(open, "\r\n")) return quote;
    const char next = *past_spaces(quote + 1, separator);
    return separator && (next == separator || ends_line(next)) ? quote : NULL;
}

static char *copy_text(char *out, const char *in, const char *end, bool is_quoted) {
    while (in < end) {
        const int space = space_length(in);
        *out++ = space ? ' ' : *in;
        in += space ? space : 1 + (is_quoted && *in == '"');
    }
    return out;
}

/* Copies the cell at r->end to `out`, without its quotes and outer spaces, and steps past it. The
 * copy is no longer than the original. Returns its end, or NULL for a flaw. */
static char *copy_cell(row *r, const char *row_start, char separator, char *const cell) {
    const char *start = past_spaces(r->end, separator);
    const char *close = *start == '"' ? closing_quote(start, separator) : NULL;
    const char *bare = close ? close + 1 : start;
    r->end = bare + strcspn(bare, (char[]){'\r', '\n', separator, 0});
    if (*start == '"' && !close) r->flaw = "a quote is not closed";
    if (r->end - row_start >= VOX_ROW_BYTES) r->flaw = TOO_LONG;
    if (r->flaw) return NULL;
    char *out = close ? copy_text(cell, past_spaces(start + 1, 0), close, true) : cell;
    out = copy_text(out, bare, r->end, false);
    while (out > cell && strchr(" \t\r\n", out[-1])) out--;
    *out = 0;
    return out;
}

/* Reads the row that starts at `rest` into `text`. */
static void split(vox_sheet *sheet, char separator, row *r) {
    *r = (row){.end = sheet->rest};
    char *cell = sheet->text, *end;
    for (int i = 0; (end = copy_cell(r, sheet->rest, separator, cell)); i++, r->end++) {
        if (i < VOX_MOST_CELLS) r->cells[i] = cell;
        if (i < VOX_MOST_CELLS && *cell) r->count = i + 1;
        if (ends_line(*r->end)) break;
        cell = end + 1;
    }
}

/* Moves to the line after the one that holds `at`. */
static void step_past(vox_sheet *sheet, const char *at) {
    at += strcspn(at, "\r\n");
    at += starts_with(at, "\r\n") ? 2 : *at != 0;
    for (; sheet->rest < at; sheet->rest++)
        sheet->next_line +=
            *sheet->rest == '\n' || (*sheet->rest == '\r' && sheet->rest[1] != '\n');
}

/* Copies the current line to `text`. False if it is too long. */
static bool copy_line(vox_sheet *sheet) {
    while (starts_with(sheet->rest, "\ufeff")) sheet->rest += 3;
    const size_t length = strcspn(sheet->rest, "\r\n");
    if (length >= VOX_ROW_BYTES) return false;
    *(char *)mempcpy(sheet->text, sheet->rest, length) = 0;
    return true;
}

static const char *past_padding(const char *line) {
    for (const char *before = NULL; line != before;) {
        before = line;
        line = past_spaces(line + strspn(line, PADDING), 0);
    }
    return line;
}

static bool holds_problem(const char *line) {
    while ((line = strcasestr(line, "filter")))
        if (*(line = past_spaces(line + strlen("filter"), 0)) == '=') return true;
    return false;
}

static int find_cell(const row *r, int from, const char *name) {
    for (int i = from; name && i < r->count; i++)
        if (strcasecmp(r->cells[i], name) == 0) return i;
    return -1;
}

/* Whether the line in `text` is a header, and then its cells and separator. A column may be called
 * #, so a first header may look like a comment. */
static char split_header(vox_sheet *sheet, bool is_first, row *r) {
    const bool is_marked = *past_padding(sheet->text) == '#';
    if ((is_marked && !is_first) || holds_problem(sheet->text)) return 0;
    for (const char *separator = "\t;,"; *separator; separator++) {
        split(sheet, *separator, r);
        if (!r->flaw && find_cell(r, 0, "problem") >= 0 &&
            (!is_marked || strcmp(r->cells[0], "#") == 0))
            return *separator;
    }
    copy_line(sheet);
    return 0;
}

static int count_filled(const row *r, int end) {
    int filled = 0;
    for (int i = 0; i < end; i++) filled += *r->cells[i] != 0;
    return filled;
}

static vox_line_kind flaw(vox_sheet *sheet, const char *cause, const char *name) {
    snprintf(sheet->text, sizeof sheet->text, "%s%s", cause, name);
    return VOX_SHEET_FLAW;
}

static vox_line_kind read_header(vox_sheet *sheet, char separator, const row *r) {
    const char *const *names = sheet->columns->names;
    vox_header *h = &sheet->header;
    *h = (vox_header){separator, .width = r->count, .filled = count_filled(r, r->count)};
    for (int i = 0; i < VOX_MOST_NAMES; i++) {
        h->place[i] = find_cell(r, 0, names[i]);
        h->ordinal[i] = h->place[i] < 0 ? -1 : count_filled(r, h->place[i]);
    }
    sheet->awaits_header = false;
    step_past(sheet, r->end);
    for (int i = 0; i < sheet->columns->required; i++) {
        if (h->place[i] < 0) return flaw(sheet, "the header has no column called ", names[i]);
        if (find_cell(r, h->place[i] + 1, names[i]) >= 0)
            return flaw(sheet, "the header has two columns called ", names[i]);
    }
    return VOX_SHEET_HEADER;
}

/* Returns whether every required cell is filled. */
static bool pick_cells(vox_sheet *sheet, const row *r, const int *place) {
    bool is_complete = true;
    for (int i = 0; i < VOX_MOST_NAMES; i++) {
        const bool is_there = place[i] >= 0 && place[i] < r->count;
        sheet->cell[i] = is_there ? r->cells[place[i]] : strchr(sheet->text, 0);
        is_complete &= i >= sheet->columns->required || *sheet->cell[i];
    }
    return is_complete;
}

/* Columns that a person lined up with extra tabs go by their order. */
static void read_row(vox_sheet *sheet, row *r) {
    const vox_header *h = &sheet->header;
    sheet->has_spare_cells = r->count > h->width;
    if (pick_cells(sheet, r, h->place) || h->separator != '\t' ||
        count_filled(r, r->count) != h->filled)
        return;
    int filled = 0;
    for (int i = 0; i < r->count; i++)
        if (*r->cells[i]) r->cells[filled++] = r->cells[i];
    r->count = filled;
    pick_cells(sheet, r, h->ordinal);
}

/* A name such as "#1 conv", before a problem. */
static bool is_numbered_row(const row *r) {
    int first = 0;
    while (first < r->count && !*r->cells[first]) first++;
    for (int i = first + 1; i < r->count; i++)
        if (strchr(r->cells[i], '=')) return true;
    return false;
}

static vox_line_kind read_line(vox_sheet *sheet) {
    row r;
    const char separator = split_header(sheet, sheet->awaits_header, &r);
    if (separator) return read_header(sheet, separator, &r);
    const char *first = past_padding(sheet->text);
    const bool is_marked = *first == '#',
               is_numbered = is_marked && isdigit((unsigned char)first[1]);
    const bool is_title = sheet->awaits_header && !holds_problem(sheet->text);
    split(sheet, sheet->header.separator, &r);
    if (is_title || (is_marked && !(is_numbered && is_numbered_row(&r)))) {
        copy_line(sheet);
        step_past(sheet, sheet->rest);
        return VOX_SHEET_NOTE;
    }
    step_past(sheet, r.flaw ? sheet->rest : r.end);
    if (r.flaw) return flaw(sheet, r.flaw, "");
    read_row(sheet, &r);
    return VOX_SHEET_ROW;
}

vox_line_kind vox_sheet_next(vox_sheet *sheet) {
    for (; *sheet->rest; step_past(sheet, sheet->rest)) {
        sheet->line = sheet->next_line;
        if (!copy_line(sheet)) {
            step_past(sheet, sheet->rest);
            return flaw(sheet, TOO_LONG, "");
        }
        if (*past_padding(sheet->text)) return read_line(sheet);
    }
    return VOX_SHEET_END;
}

void vox_sheet_open(vox_sheet *sheet, const vox_columns *columns, const char *text) {
    *sheet = (vox_sheet){.columns = columns, .rest = text};
    for (row r; *sheet->rest && !sheet->awaits_header; step_past(sheet, sheet->rest))
        sheet->awaits_header = copy_line(sheet) && split_header(sheet, true, &r);
    sheet->rest = text;
    sheet->next_line = 1;
    const int width = columns->separator ? columns->required : 1;
    sheet->header = (vox_header){columns->separator, .width = width, .filled = width};
    for (int i = 0; i < VOX_MOST_NAMES; i++)
        sheet->header.place[i] = sheet->header.ordinal[i] = i < width ? i : -1;
}
