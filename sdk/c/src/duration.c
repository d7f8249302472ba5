// Reads durations, by the grammar that the host and every SDK share.

#include <string.h>

#include "internal.h"

// Parts are added in nanoseconds, and only their sum is rounded down to milliseconds.
#define MILLISECOND UINT64_C(1000000)
#define SECOND (REEVE_SECOND * MILLISECOND)
#define MINUTE (REEVE_MINUTE * MILLISECOND)
#define HOUR (REEVE_HOUR * MILLISECOND)
#define DAY (REEVE_DAY * MILLISECOND)
#define MAX_DURATION (100 * 365 * REEVE_DAY)
// Months and years have no fixed length, so only zero of them is accepted.
#define VARIABLE 0
#define DIGITS "0123456789"

// Each name has a space on both sides. A list of units ends with one that has no names.
typedef struct {
    const char *names;
    uint64_t size;
} unit;

static const unit UNITS[] = {
    {" ns nsec nsecs nano nanos nanosecond nanoseconds ", 1},
    {" us usec usecs µs µsec µsecs micro micros microsecond microseconds ", 1000},
    {" ms msec msecs milli millis millisecond milliseconds ", MILLISECOND},
    {" s sec secs second seconds ", SECOND},
    {" m min mins minute minutes ", MINUTE},
    {" h hr hrs hour hours ", HOUR},
    {" d day days ", DAY},
    {" w wk wks week weeks ", 7 * DAY},
    {" mo mos month months y yr yrs year years ", VARIABLE},
    {0},
};
static const unit ISO_DATE_UNITS[] = {{" Y y M m ", VARIABLE}, {" W w ", 7 * DAY}, {" D d ", DAY}, {0}};
static const unit ISO_TIME_UNITS[] = {{" H h ", HOUR}, {" M m ", MINUTE}, {" S s ", SECOND}, {0}};

// Unicode's white space.
static const char *const SPACES[] = {
    " ",      "\t",     "\n",     "\v",     "\f",     "\r",     "\xc2\x85", "\u00a0", "\u1680",
    "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",   "\u2007", "\u2008",
    "\u2009", "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000",
};

// The digits on both sides of a decimal mark, and what follows them.
typedef struct {
    const char *whole, *fraction, *end;
    size_t whole_length, fraction_length;
} number;

// A copy in which all white space is plain spaces, with none at either end.
static const char *with_plain_spaces(const char *text) {
    char *copy = reeve_allocate(strlen(text) + 1, 1), *end = copy;
    while (*text) {
        size_t space = 0;
        for (size_t at = 0; !space && at < sizeof SPACES / sizeof *SPACES; at++) {
            if (strncmp(text, SPACES[at], strlen(SPACES[at])) == 0) space = strlen(SPACES[at]);
        }
        *end++ = space ? ' ' : *text;
        text += space ? space : 1;
    }
    while (end > copy && end[-1] == ' ') *--end = 0;
    return copy + strspn(copy, " ");
}

// Reads the number that `text` begins with. A comma is a decimal mark, unless it could group thousands.
static bool read_number(const char *text, number *found) {
    size_t whole = strspn(text, DIGITS);
    bool has_mark = text[whole] == '.' || text[whole] == ',';
    const char *after_mark = text + whole + has_mark;
    size_t fraction = strspn(after_mark, DIGITS);
    *found = (number){text, after_mark, after_mark + fraction, whole, fraction};
    if (text[whole] != ',') return whole || fraction;
    return whole && fraction && !(whole <= 3 && *text != '0' && fraction == 3);
}

static bool is_zero(number count) {
    return count.whole + strspn(count.whole, "0.,") >= count.end;
}

// Multiplies digit by digit, so that the result is exact until it is rounded down. Fails on overflow.
static bool add(number count, uint64_t size, uint64_t *total) {
    if (size == VARIABLE) return is_zero(count);
    uint64_t whole = 0, fraction = 0;
    for (size_t at = 0; at < count.whole_length; at++) {
        if (__builtin_mul_overflow(whole, UINT64_C(10), &whole)) return false;
        if (__builtin_add_overflow(whole, (uint64_t)(count.whole[at] - '0') * size, &whole)) return false;
    }
    for (size_t at = count.fraction_length; at > 0; at--) {
        fraction = (fraction + (uint64_t)(count.fraction[at - 1] - '0') * size) / 10;
    }
    return !__builtin_add_overflow(*total, whole, total) && !__builtin_add_overflow(*total, fraction, total);
}

static bool add_in_unit(number count, const char *name, size_t length, const unit *units, uint64_t *total) {
    const char *spaced = reeve_format(" %.*s ", (int)length, name);
    while (units->names && !strstr(units->names, spaced)) units++;
    return units->names && add(count, units->size, total);
}

// Adds a clock's `H:M:S`, which must be all of `text`.
static bool add_clock(const char *text, uint64_t *total) {
    number hours, minutes, seconds;
    if (!read_number(text, &hours) || hours.whole[hours.whole_length] != ':') return false;
    if (!read_number(hours.end + 1, &minutes) || minutes.whole[minutes.whole_length] != ':') return false;
    if (!read_number(minutes.end + 1, &seconds) || *seconds.end) return false;
    return add(hours, HOUR, total) && add(minutes, MINUTE, total) && add(seconds, SECOND, total);
}

// Adds numbers with units, of which the last may be a clock instead.
static bool add_parts(const char *text, uint64_t *total) {
    for (number count; read_number(text, &count);) {
        if (*count.end == ':') return add_clock(text, total);
        const char *name = count.end + strspn(count.end, " ");
        size_t length = strcspn(name, DIGITS "., ");
        if (!add_in_unit(count, name, length, UNITS, total)) return false;
        text = name + length;
        if (!*text) return true;
        text += *text == ',';
        text += strspn(text, " ");
    }
    return false;
}

// Adds what follows the `P` of an ISO 8601 duration.
static bool add_iso(const char *text, uint64_t *total) {
    const unit *units = ISO_DATE_UNITS;
    do {
        if (units == ISO_DATE_UNITS && (*text == 'T' || *text == 't')) {
            units = ISO_TIME_UNITS;
            text++;
        }
        number count;
        if (!read_number(text, &count) || !*count.end || !add_in_unit(count, count.end, 1, units, total)) return false;
        text = count.end + 1;
    } while (*text);
    return true;
}

const char *reeve_read_duration(const char *written, reeve_duration *duration) {
    const char *text = with_plain_spaces(written), *rest = text + (*text == '+');
    number count;
    bool is_bare = read_number(rest, &count) && !*count.end;
    if (is_bare && !is_zero(count)) {
        return reeve_format("the duration %s has no unit: write \"%ss\" or \"%sm\"", text, text, text);
    }
    uint64_t total = 0;
    bool is_read = is_bare || (*rest == 'P' || *rest == 'p' ? add_iso(rest + 1, &total) : add_parts(rest, &total));
    if (!is_read || total / MILLISECOND > MAX_DURATION) {
        return reeve_format("\"%s\" is not a duration such as \"500ms\", \"90s\", \"1h30m\" or \"7d\"", text);
    }
    *duration = total / MILLISECOND;
    return NULL;
}
