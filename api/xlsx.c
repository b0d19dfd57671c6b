/* api/xlsx.c: rows as an Excel workbook, which is XML in a zip archive (ECMA-376). A value that
 * Excel would change is written as text. */
#include <math.h>

#include "api/exchange.h"
#include "api/zip.h"
#include "engine/function/calendar.h"
#include "engine/function/render.h"
#include "engine/source/text_rows.h"

/* Excel's own limits. One of its rows holds the header. */
#define MAX_ROWS ((1 << 20) - 1)
#define MAX_COLUMNS 16384
#define MAX_CELL_CHARACTERS 32767
#define MAX_EXACT_DIGITS 15
/* Ours, which keeps the archive within what every reader of zip takes. */
#define MAX_SHEET_BYTES (2 * GIB)

/* Excel counts days from 1900 and wrongly has a 29 February in that year, so its dates are right
 * from 1 March 1900 to the end of 9999. */
#define SERIAL_OF_1970 25569
#define FIRST_SERIAL 61
#define END_SERIAL 2958466

#define XML "<?xml version=\"1.0\" encoding=\"UTF-8\" standalone=\"yes\"?>\n"
#define SCHEMAS "http://schemas.openxmlformats.org/"
#define MAIN_SPACE " xmlns=\"" SCHEMAS "spreadsheetml/2006/main\""
#define RELATIONSHIPS XML "<Relationships xmlns=\"" SCHEMAS "package/2006/relationships\">"
#define RELATIONSHIP(id, type, target)                                                             \
    "<Relationship Id=\"" id "\" Type=\"" SCHEMAS "officeDocument/2006/relationships/" type        \
    "\" Target=\"" target "\"/>"
#define CONTENT_TYPE(part, type)                                                                   \
    "<Override PartName=\"/xl/" part "\" ContentType=\""                                           \
    "application/vnd.openxmlformats-officedocument.spreadsheetml." type "+xml\"/>"
#define STYLE(format, font, applied)                                                               \
    "<xf numFmtId=\"" format "\" fontId=\"" font "\" fillId=\"0\" borderId=\"0\" " applied "/>"
#define FONT "<sz val=\"11\"/><name val=\"Calibri\"/><family val=\"2\"/></font>"
#define KEEP_SPACES " xml:space=\"preserve\""
#define BEGIN_RUN "<r><t" KEEP_SPACES ">"
#define END_RUN "</t></r>"

/* Positions in cellXfs, below. */
#define HEADER_STYLE " s=\"1\""
#define DATE_STYLE " s=\"2\""
#define TIME_STYLE " s=\"3\""

/* clang-format off */
static const struct {
    const char *name, *text;
} fixed_parts[] = {
    {"[Content_Types].xml",
     XML "<Types xmlns=\"" SCHEMAS "package/2006/content-types\">"
     "<Default Extension=\"rels\""
     " ContentType=\"application/vnd.openxmlformats-package.relationships+xml\"/>"
     "<Default Extension=\"xml\" ContentType=\"application/xml\"/>"
     CONTENT_TYPE("workbook.xml", "sheet.main")
     CONTENT_TYPE("worksheets/sheet1.xml", "worksheet")
     CONTENT_TYPE("styles.xml", "styles") "</Types>"},
    {"_rels/.rels",
     RELATIONSHIPS RELATIONSHIP("rId1", "officeDocument", "xl/workbook.xml") "</Relationships>"},
    {"xl/_rels/workbook.xml.rels",
     RELATIONSHIPS RELATIONSHIP("rId1", "worksheet", "worksheets/sheet1.xml")
     RELATIONSHIP("rId2", "styles", "styles.xml") "</Relationships>"},
    {"xl/workbook.xml",
     XML "<workbook" MAIN_SPACE " xmlns:r=\"" SCHEMAS "officeDocument/2006/relationships\">"
     "<bookViews><workbookView/></bookViews>"
     "<sheets><sheet name=\"Result\" sheetId=\"1\" r:id=\"rId1\"/></sheets></workbook>"},
    {"xl/styles.xml",
     XML "<styleSheet" MAIN_SPACE "><numFmts count=\"2\">"
     "<numFmt numFmtId=\"164\" formatCode=\"yyyy-mm-dd\"/>"
     "<numFmt numFmtId=\"165\" formatCode=\"yyyy-mm-dd hh:mm:ss\"/></numFmts>"
     "<fonts count=\"2\"><font>" FONT "<font><b/>" FONT "</fonts>"
     "<fills count=\"2\"><fill><patternFill patternType=\"none\"/></fill>"
     "<fill><patternFill patternType=\"gray125\"/></fill></fills>"
     "<borders count=\"1\"><border><left/><right/><top/><bottom/><diagonal/></border></borders>"
     "<cellStyleXfs count=\"1\">" STYLE("0", "0", "") "</cellStyleXfs>"
     "<cellXfs count=\"4\">" STYLE("0", "0", "xfId=\"0\"")
     STYLE("0", "1", "xfId=\"0\" applyFont=\"1\"")
     STYLE("164", "0", "xfId=\"0\" applyNumberFormat=\"1\"")
     STYLE("165", "0", "xfId=\"0\" applyNumberFormat=\"1\"") "</cellXfs>"
     "<cellStyles count=\"1\"><cellStyle name=\"Normal\" xfId=\"0\" builtinId=\"0\"/></cellStyles>"
     "</styleSheet>"},
};
/* clang-format on */

static const char *const other_format_hint = "Ask for less, or use format=csv or format=parquet.";

struct sheet {
    const struct rows_writer *rows;
    struct schema schema;
    struct text_style style;
    struct zip zip;
    struct column_letters {
        char text[4];
        size_t length;
    } * letters;
};

/* One task's XML. */
struct sheet_writer {
    const struct sheet *sheet;
    int64_t row; /* From 0 for the header. */
    char row_digits[RENDER_MAX_BYTES];
    size_t digit_count;
    struct buffer plain, xml;
};

/* A to Z, then AA to ZZ, and so on. */
static struct column_letters letters_of(int column)
{
    struct column_letters letters = {.length = 1 + (column >= 26) + (column >= 26 + 26 * 26)};
    for (size_t i = letters.length; i-- > 0; column = column / 26 - 1)
        letters.text[i] = (char)('A' + column % 26);
    return letters;
}

static bool is_ordinary(const struct buffer *text)
{
    bool is_special = false;
    for (size_t i = 0; i < text->length; i++) {
        int8_t byte = (int8_t)text->data[i];
        is_special |= (byte < ' ') | (byte == '&') | (byte == '<') | (byte == '>') | (byte == '_');
    }
    return !is_special;
}

/* In a cell, _xHHHH_ stands for a character that XML cannot hold. Readers disagree on how many
 * digits that takes, and some leave an escaped underscore as it is, so the text's own "_x" is cut
 * in two runs. Returns the text's length in UTF-16 units. */
static size_t append_escaped(const struct buffer *plain, struct buffer *out)
{
    size_t units = 0;
    for (size_t i = 0; i < plain->length && units <= MAX_CELL_CHARACTERS; i++) {
        const uint8_t *at = (const uint8_t *)plain->data + i;
        size_t left = plain->length - i;
        units += ((*at & 0xc0) != 0x80) + (*at >= 0xf0);
        if (left >= 3 && at[0] == 0xef && at[1] == 0xbf && at[2] >= 0xbe) {
            buffer_append_text(out, at[2] == 0xbe ? "_xFFFE_" : "_xFFFF_");
            i += 2;
        } else if (left >= 2 && at[0] == '_' && at[1] == 'x') {
            buffer_append_text(out, "_" END_RUN BEGIN_RUN);
        } else if (*at == '\r') {
            buffer_append_text(out, "&#13;");
        } else if (*at < ' ' && *at != '\t' && *at != '\n') {
            buffer_printf(out, "_x%04X_", *at);
        } else if (*at == '&' || *at == '<' || *at == '>') {
            buffer_append_text(out, *at == '&' ? "&amp;" : *at == '<' ? "&lt;" : "&gt;");
        } else {
            buffer_append_char(out, (char)*at);
        }
    }
    return units;
}

static void begin_row(struct sheet_writer *writer, int64_t row)
{
    writer->row = row;
    writer->digit_count = render_integer(row + 1, writer->row_digits);
    buffer_append_text(&writer->xml, "<row r=\"");
    buffer_append(&writer->xml, writer->row_digits, writer->digit_count);
    buffer_append_text(&writer->xml, "\">");
}

/* `rest` follows the cell's address, and ends its opening tag. */
static ALWAYS_INLINE void begin_cell(struct sheet_writer *writer, int column, const char *rest)
{
    const struct column_letters *letters = &writer->sheet->letters[column];
    buffer_append_text(&writer->xml, "<c r=\"");
    buffer_append(&writer->xml, letters->text, letters->length);
    buffer_append(&writer->xml, writer->row_digits, writer->digit_count);
    buffer_append_text(&writer->xml, rest);
}

/* Writes writer->plain. */
static enum status put_text(struct sheet_writer *writer, int column, struct error *err)
{
    const struct buffer *plain = &writer->plain;
    if (writer->row == 0)
        begin_cell(writer, column, "\"" HEADER_STYLE " t=\"inlineStr\"><is>");
    else
        begin_cell(writer, column, "\" t=\"inlineStr\"><is>");
    bool is_verbatim = is_ordinary(plain),
         has_runs = !is_verbatim && memmem(plain->data, plain->length, "_x", 2);
    if (has_runs)
        buffer_append_text(&writer->xml, BEGIN_RUN);
    else if (plain->length &&
             ((uint8_t)plain->data[0] <= ' ' || (uint8_t)plain->data[plain->length - 1] <= ' '))
        buffer_append_text(&writer->xml, "<t" KEEP_SPACES ">");
    else
        buffer_append_text(&writer->xml, "<t>");
    if (is_verbatim)
        buffer_append(&writer->xml, plain->data, plain->length);
    if ((is_verbatim ? plain->length : append_escaped(plain, &writer->xml)) > MAX_CELL_CHARACTERS)
        return error_set(
            err, STATUS_LIMIT_EXCEEDED, other_format_hint,
            "row %ld of column \"%.200s\" is longer than the %d characters of an Excel cell",
            writer->row, writer->sheet->schema.items[column].name, MAX_CELL_CHARACTERS);
    buffer_append_text(&writer->xml, has_runs ? END_RUN "</is></c>" : "</t></is></c>");
    return STATUS_OK;
}

static bool has_few_digits(const struct buffer *number)
{
    int digits = 0, significant = 0;
    for (size_t i = 0; i < number->length; i++) {
        char byte = number->data[i];
        digits += byte > '0' || (byte == '0' && digits > 0);
        significant = byte > '0' ? digits : significant;
    }
    return significant <= MAX_EXACT_DIGITS;
}

static bool is_excel_number(const struct vector *vector, size_t row, const struct buffer *text)
{
    if (!type_is_floating(vector->type))
        return text->length <= MAX_EXACT_DIGITS || has_few_digits(text);
    struct value value = vector_value(vector, row);
    double number = value.f64;
    return number == 0 || (isnormal(number) && fabs(number) < 1e308);
}

/* The day's number in Excel, with the time as its fraction, or NaN if it has none. */
static double serial_of(struct value value, const struct time_zone *zone)
{
    enum type_id id = value.type->id;
    double days = id == TYPE_DATE ? value.i32 : (double)value.i64 / MICROS_PER_DAY;
    if (id == TYPE_TIMESTAMP)
        days += time_zone_offset_seconds(zone, value.i64) / 86400.0;
    days += SERIAL_OF_1970;
    return days >= FIRST_SERIAL && days < END_SERIAL ? days : NAN;
}

static enum status put_value(struct sheet_writer *writer, const struct vector *vector, size_t row,
                             int column, struct error *err)
{
    const struct text_style *style = &writer->sheet->style;
    enum type_id id = vector->type->id;
    bool is_time = id >= TYPE_DATE && id <= TYPE_TIMESTAMP_NTZ;
    double serial = is_time ? serial_of(vector_value(vector, row), style->time_zone) : NAN;
    char digits[RENDER_MAX_BYTES];
    if (id == TYPE_BOOLEAN) {
        begin_cell(writer, column, "\" t=\"b\"><v>");
        buffer_append_char(&writer->xml, vector_value(vector, row).boolean ? '1' : '0');
    } else if (!isnan(serial) && id == TYPE_DATE) {
        begin_cell(writer, column, "\"" DATE_STYLE "><v>");
        buffer_append(&writer->xml, digits, render_integer((int64_t)serial, digits));
    } else if (!isnan(serial)) {
        begin_cell(writer, column, "\"" TIME_STYLE "><v>");
        buffer_append(&writer->xml, digits, render_double(serial, digits));
    } else {
        writer->plain.length = 0;
        text_append_plain(&writer->plain, vector, row, style);
        if (!type_is_numeric(vector->type) || !is_excel_number(vector, row, &writer->plain))
            return put_text(writer, column, err);
        begin_cell(writer, column, "\"><v>");
        buffer_append(&writer->xml, writer->plain.data, writer->plain.length);
    }
    buffer_append_text(&writer->xml, "</v></c>");
    return STATUS_OK;
}

static enum status check_sheet_bytes(size_t bytes, struct error *err)
{
    if (bytes <= MAX_SHEET_BYTES)
        return STATUS_OK;
    return error_set(err, STATUS_LIMIT_EXCEEDED, other_format_hint,
                     "the sheet would be over the limit of %zu bytes before compression",
                     MAX_SHEET_BYTES);
}

static enum status put_batch(struct sheet_writer *writer, const struct batch *batch,
                             struct error *err)
{
    for (size_t row = 0; row < batch->row_count; row++) {
        begin_row(writer, writer->row + 1);
        for (int i = 0; i < batch->column_count; i++) {
            if (!vector_is_null(&batch->columns[i], row))
                TRY(put_value(writer, &batch->columns[i], row, i, err));
        }
        buffer_append_text(&writer->xml, "</row>");
        TRY(check_sheet_bytes(writer->xml.length, err));
    }
    return work_check(writer->sheet->rows->work, err);
}

static struct sheet_writer begin_writer(const struct sheet *sheet, int64_t row)
{
    struct memory *account = &sheet->rows->work->memory;
    return (struct sheet_writer){sheet, row, .plain.account = account, .xml.account = account};
}

/* Makes a piece of the XML, unless `status` is a failure. */
static enum status end_writer(struct sheet_writer *writer, enum status status, struct buffer *piece,
                              struct error *err)
{
    if (status == STATUS_OK)
        status = buffer_status(&writer->plain, err);
    if (status == STATUS_OK)
        status = zip_compress(&writer->xml, piece, err);
    buffer_free(&writer->plain);
    buffer_free(&writer->xml);
    return status;
}

static enum status encode_rows(void *sheet, struct batch_list batches, int64_t first_row,
                               __attribute__((unused)) int lane, struct buffer *piece,
                               struct error *err)
{
    struct sheet_writer writer = begin_writer(sheet, first_row);
    enum status status = STATUS_OK;
    for (int i = 0; i < batches.count && status == STATUS_OK; i++)
        status = put_batch(&writer, &batches.items[i], err);
    return end_writer(&writer, status, piece, err);
}

static enum status accept_piece(void *sheet, struct buffer *piece, struct error *err)
{
    return check_sheet_bytes(zip_add_piece(&((struct sheet *)sheet)->zip, piece), err);
}

/* Ends the writer, and adds its XML to the file that has been begun. */
static enum status add_xml(struct sheet *sheet, struct sheet_writer *writer, enum status status,
                           struct error *err)
{
    struct buffer *piece = rows_add_piece(sheet->rows);
    TRY(end_writer(writer, status, piece, err));
    return accept_piece(sheet, piece, err);
}

static enum status end_file(struct sheet *sheet, const char *text, struct error *err)
{
    struct sheet_writer writer = begin_writer(sheet, 0);
    buffer_append_text(&writer.xml, text);
    TRY(add_xml(sheet, &writer, STATUS_OK, err));
    zip_end_file(&sheet->zip, rows_add_piece(sheet->rows));
    return STATUS_OK;
}

/* The header stays in view, and the columns are wide enough for a timestamp, which Excel would
 * otherwise show as ####. */
static enum status begin_sheet(struct sheet *sheet, int64_t row_count, struct error *err)
{
    int last = MAX(sheet->schema.count - 1, 0);
    struct sheet_writer writer = begin_writer(sheet, 0);
    buffer_printf(&writer.xml,
                  XML "<worksheet" MAIN_SPACE "><dimension ref=\"A1:%s%ld\"/><sheetViews>"
                      "<sheetView tabSelected=\"1\" workbookViewId=\"0\"><pane ySplit=\"1\" "
                      "topLeftCell=\"A2\" activePane=\"bottomLeft\" state=\"frozen\"/></sheetView>"
                      "</sheetViews><cols><col min=\"1\" max=\"%d\" width=\"21\" "
                      "customWidth=\"1\"/></cols><sheetData>",
                  letters_of(last).text, row_count + 1, last + 1);
    begin_row(&writer, 0);
    enum status status = STATUS_OK;
    for (int i = 0; i < sheet->schema.count && status == STATUS_OK; i++) {
        writer.plain.length = 0;
        buffer_append_text(&writer.plain, sheet->schema.items[i].name);
        status = put_text(&writer, i, err);
    }
    buffer_append_text(&writer.xml, "</row>");
    zip_begin_file(&sheet->zip, "xl/worksheets/sheet1.xml", rows_add_piece(sheet->rows));
    return add_xml(sheet, &writer, status, err);
}

enum status xlsx_write(const struct rows_writer *writer, struct error *err)
{
    struct schema schema = writer->result->schema;
    int64_t row_count = rows_count(writer->result->rows);
    if (row_count > MAX_ROWS || schema.count > MAX_COLUMNS)
        return error_set(err, STATUS_LIMIT_EXCEEDED, other_format_hint,
                         "an Excel sheet holds %d rows of %d columns, and the result has %ld of %d",
                         MAX_ROWS, MAX_COLUMNS, row_count, schema.count);
    struct sheet sheet = {writer,
                          schema,
                          {.time_zone = writer->result->time_zone},
                          {writer->arena},
                          NEW_ARRAY(writer->arena, struct column_letters, schema.count)};
    for (int i = 0; i < schema.count; i++)
        sheet.letters[i] = letters_of(i);
    for (size_t i = 0; i < COUNT_OF(fixed_parts); i++) {
        zip_begin_file(&sheet.zip, fixed_parts[i].name, rows_add_piece(writer));
        TRY(end_file(&sheet, fixed_parts[i].text, err));
    }
    TRY(begin_sheet(&sheet, row_count, err));
    TRY(rows_encode(writer, (struct piece_encoder){encode_rows, accept_piece, &sheet}, err));
    TRY(end_file(&sheet, "</sheetData></worksheet>", err));
    zip_end(&sheet.zip, rows_add_piece(writer));
    return STATUS_OK;
}
