/* The inner loops of a search. Each function has a NumPy version of the same name, which says
 * what it does; see kernel.py. Nothing here knows how memories are ranked.
 *
 * It needs GCC or Clang, and 64-bit ARM or x86. Arrays arrive through the buffer protocol, so the
 * build needs no NumPy headers. Every index is checked before it is used.
 */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef Py_ssize_t Size;
typedef float Floats __attribute__((vector_size(32), aligned(4)));
typedef int16_t Shorts __attribute__((vector_size(32), aligned(2)));
typedef int16_t HalfShorts __attribute__((vector_size(16), aligned(2)));
typedef int32_t Ints __attribute__((vector_size(32), aligned(4)));

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#define SIMD __attribute__((target("avx2,fma,f16c")))
#define WIDEN_8(halves) ((Floats)_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(halves))))
static int processor_suits(void) {
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &a, &b, &c, &d) && (c & bit_FMA) &&
           (c & bit_F16C);
}
#elif defined(__aarch64__)
#define SIMD
#define WIDEN_8(halves)                                           \
    ({                                                            \
        const __fp16 *h = (const __fp16 *)(halves);               \
        (Floats){h[0], h[1], h[2], h[3], h[4], h[5], h[6], h[7]}; \
    })
static int processor_suits(void) { return 1; }
#else
#error "The kernel is for 64-bit x86 and ARM. memsift will use NumPy instead."
#endif

/* ---- Arguments and results ---- */

/* What one call has borrowed and allocated. `finish` gives it all back. After a failure, the
 * helpers below do nothing and return empty values, so a function checks only once. */
typedef struct {
    Py_buffer views[12];
    void *blocks[4];
    int view_count, block_count;
} Call;

typedef struct {
    void *data; /* NULL for None. */
    Size length, width, item; /* In a matrix, `length` is rows times `width`. */
    PyObject *object;
} Array;

/* A type is the buffer formats that it may have, and the name that NumPy knows it by. */
typedef struct {
    const char *formats, *name;
} Type;
static const Type MASK = {"?", "bool"}, UINT16 = {"H", "uint16"}, INT32 = {"i", "int32"},
                  INT64 = {sizeof(long) == 8 ? "lq" : "q", "int64"}, FLOAT32 = {"f", "float32"},
                  FLOAT64 = {"d", "float64"}, SCORES = {"fd", "float32 or float64"},
                  VECTORS = {"ef", "float16 or float32"};

static PyObject *numpy_empty;

static int require(int holds, PyObject *kind, const char *message) {
    if (!holds && !PyErr_Occurred()) PyErr_SetString(kind, message);
    return !PyErr_Occurred();
}
#define FITS(holds) require(holds, PyExc_ValueError, "The arguments' sizes do not fit together.")
#define IN_RANGE(holds) require(holds, PyExc_IndexError, "An index is out of range.")
#define OUTSIDE(index, length) ((size_t)(index) >= (size_t)(length))
#define BEGIN(count)                        \
    Call call;                              \
    call.view_count = call.block_count = 0; \
    if (!require(given == count, PyExc_TypeError, "It takes " #count " arguments.")) return NULL
#define FUNCTION(name) static PyObject *name(PyObject *self, PyObject *const *args, Size given)

/* Other threads run during a long loop. In a short one, handing over would cost more. */
static PyThreadState *release_gil_if(int is_long) { return is_long ? PyEval_SaveThread() : NULL; }

static void take_gil(PyThreadState *released) {
    if (released) PyEval_RestoreThread(released);
}

static Array borrow_as(Call *call, PyObject *object, Type type, int flags) {
    Py_buffer *view = &call->views[call->view_count];
    if (PyErr_Occurred()) return (Array){0};
    if (PyObject_GetBuffer(object, view, flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT))
        return (Array){0};
    call->view_count++;
    const char *format = view->format + (view->format[0] == '<' || view->format[0] == '=');
    if (!format[0] || format[1] || !strchr(type.formats, format[0]) || !view->ndim) {
        PyErr_Format(PyExc_TypeError, "An array of %s is needed.", type.name);
        return (Array){0};
    }
    Size item = view->itemsize;
    return (Array){view->buf, view->len / item, view->shape[view->ndim - 1], item, object};
}

static Array borrow(Call *call, PyObject *object, Type type) {
    return borrow_as(call, object, type, 0);
}

static Array borrow_or_none(Call *call, PyObject *object, Type type) {
    return object == Py_None ? (Array){0} : borrow(call, object, type);
}

/* A new NumPy array. It lives until `finish`, or longer if it is part of the result. */
static Array create(Call *call, Size length, Type type) {
    PyObject *made =
        PyErr_Occurred() ? NULL : PyObject_CallFunction(numpy_empty, "ns", length, type.name);
    Array array = borrow_as(call, made, type, PyBUF_WRITABLE);
    Py_XDECREF(made);
    return array;
}

static void *scratch(Call *call, Size count, size_t size) {
    void *block = PyErr_Occurred() ? NULL : calloc(count + 1, size);
    if (block)
        call->blocks[call->block_count++] = block;
    else if (!PyErr_Occurred())
        PyErr_NoMemory();
    return block;
}

static void give_back(Call *call) {
    while (call->view_count) PyBuffer_Release(&call->views[--call->view_count]);
    while (call->block_count) free(call->blocks[--call->block_count]);
}

static PyObject *finish(Call *call, PyObject *result) {
    result = PyErr_Occurred() ? NULL : Py_NewRef(result);
    give_back(call);
    return result;
}

static Size list_length(PyObject *list) {
    return require(PyList_Check(list), PyExc_TypeError, "A list is needed.") ? PyList_Size(list)
                                                                             : 0;
}

static int64_t integer(PyObject *number) {
    return PyErr_Occurred() ? 0 : PyLong_AsLongLong(number);
}
static double real(PyObject *number) { return PyErr_Occurred() ? 0 : PyFloat_AsDouble(number); }

static int all_below(Array indexes, Size limit) {
    int outside = 0;
    for (Size i = 0; i < indexes.length; i++)
        outside |= OUTSIDE(((int64_t *)indexes.data)[i], limit);
    return IN_RANGE(!outside);
}

/* ---- Choosing and ordering rows (arrays.py) ---- */

typedef struct {
    double score;
    int64_t tie, row;
} Entry;

static inline int precedes(const Entry *a, const Entry *b) {
    return (a->score > b->score) | ((a->score == b->score) & (a->tie < b->tie));
}

/* Merge sort. It has no branch that depends on the data, and no slow case. */
static void sort_entries(Entry *entries, Entry *spare, Size count) {
    if (count < 2) return;
    Size half = count / 2, left = 0, right = half, out = 0;
    sort_entries(entries, spare, half);
    sort_entries(entries + half, spare, count - half);
    while (left < half && right < count) {
        int is_right = precedes(&entries[right], &entries[left]);
        spare[out++] = entries[is_right ? right : left];
        right += is_right, left += !is_right;
    }
    memmove(entries + out, entries + left, (half - left) * sizeof(Entry));
    memcpy(entries, spare, out * sizeof(Entry));
}

/* Moves `count` of the highest scores to the front, and returns the lowest of those. */
static double select_best(Entry *entries, Size length, Size count) {
    for (Size low = 0, high = length;;) {
        double pivot = entries[(low + high) / 2].score;
        Size ends[2], end = low;
        /* First the higher scores go to the front, and then the equal ones. */
        for (int pass = 0; pass < 2 && (!pass || end < count); ends[pass++] = end)
            for (Size i = end; i < high; i++) {
                Entry entry = entries[i];
                entries[i] = entries[end], entries[end] = entry;
                end += pass ? entry.score == pivot : entry.score > pivot;
            }
        if (ends[0] >= count)
            high = ends[0];
        else if (ends[1] < count)
            low = ends[1];
        else
            return pivot;
    }
}

/* Cuts the entries down to the best `count`, in no order. Returns the lowest score that stays. */
static double keep_best(Entry *entries, Entry *spare, Size length, Size count) {
    double least = select_best(entries, length, count);
    Size higher = 0, tied = 0;
    for (Size i = 0; i < length; i++)
        if (entries[i].score == least)
            spare[tied++] = entries[i];
        else if (entries[i].score > least)
            entries[higher++] = entries[i];
    sort_entries(spare, entries + higher, tied);
    memcpy(entries + higher, spare, (count - higher) * sizeof(Entry));
    return least;
}

enum { STRIDE = 32 };

/* Collects the rows that may be among the best, and cuts them down whenever `room` is full. */
SIMD static Size find_best(Array scores, const uint8_t *among, const int64_t *ties, Size count,
                           double above, Entry *entries, Size room) {
    const float *narrow = scores.item == 4 ? scores.data : NULL;
    double least = nextafter(above, INFINITY);
    Size length = 0;
    for (Size start = 0; start < scores.length; start += STRIDE) {
        Size end = start + STRIDE < scores.length ? start + STRIDE : scores.length;
        if (narrow && end - start == STRIDE) {
            /* In a long array, most stretches hold nothing of interest. */
            int any = 0;
            float bar = (float)least < least ? nextafterf(least, INFINITY) : (float)least;
            if (among)
                for (Size i = start; i < start + STRIDE; i++) any |= among[i] & (narrow[i] >= bar);
            else
                for (Size i = start; i < start + STRIDE; i++) any |= (narrow[i] >= bar);
            if (!any) continue;
        }
        for (Size i = start; i < end; i++) {
            double score = narrow ? narrow[i] : ((double *)scores.data)[i];
            entries[length].score = score, entries[length].row = i;
            length += (score >= least) & (!among || among[i]);
        }
        if (length + STRIDE > room) {
            for (Size i = 0; i < length; i++) entries[i].tie = ties[entries[i].row];
            least = keep_best(entries, entries + room, length, count), length = count;
        }
    }
    for (Size i = 0; i < length; i++) entries[i].tie = ties[entries[i].row];
    if (length > count) keep_best(entries, entries + room, length, count), length = count;
    sort_entries(entries, entries + room, length);
    return length;
}

static PyObject *rows_of(Call *call, const Entry *entries, Size count) {
    Array rows = create(call, count, INT64);
    for (Size i = 0; i < rows.length; i++) ((int64_t *)rows.data)[i] = entries[i].row;
    return finish(call, rows.object);
}

FUNCTION(best_rows) {
    BEGIN(5);
    Array scores = borrow(&call, args[0], SCORES), among = borrow_or_none(&call, args[1], MASK);
    Array ties = borrow(&call, args[2], INT64);
    Size count = integer(args[3]), found = 0;
    double above = real(args[4]);
    FITS(count >= 0 && ties.length == scores.length &&
         (!among.data || among.length == ties.length));
    count = count < scores.length ? count : scores.length;
    Size room = 2 * count + 2 * STRIDE;
    Entry *entries = scratch(&call, 2 * room, sizeof(Entry));
    if (entries && count) {
        PyThreadState *released = release_gil_if(scores.length > 50000);
        found = find_best(scores, among.data, ties.data, count, above, entries, room);
        take_gil(released);
    }
    return rows_of(&call, entries, found);
}

FUNCTION(distinct_by) {
    BEGIN(2);
    Array rows = borrow(&call, args[0], INT64), keys = borrow(&call, args[1], INT64);
    Size count = 0;
    all_below(rows, keys.length);
    Entry *entries = scratch(&call, 2 * rows.length, sizeof(Entry));
    uint8_t *seen = scratch(&call, keys.length / 8, 1);
    for (Size i = 0; seen && i < rows.length; i++) {
        int64_t row = ((int64_t *)rows.data)[i];
        entries[count] = (Entry){0, ((int64_t *)keys.data)[row], row};
        count += !(seen[row / 8] >> row % 8 & 1);
        seen[row / 8] |= 1 << row % 8;
    }
    if (seen) sort_entries(entries, entries + rows.length, count);
    return rows_of(&call, entries, count);
}

FUNCTION(pooled) {
    BEGIN(3);
    Array groups = borrow(&call, args[0], INT32), values = borrow(&call, args[1], FLOAT32);
    Array sets = borrow(&call, args[2], UINT16);
    Size count = groups.length, size = 2 * count + 1;
    FITS(values.length == count && sets.length == count);
    Array best = create(&call, count, FLOAT32), unions = create(&call, count, UINT16);
    /* A hash table, in which a free slot has group 0. */
    struct {
        int32_t group;
        float best;
        uint16_t set;
    } *slots = scratch(&call, size, sizeof *slots);
    for (int pass = 0; slots && pass < 2; pass++)
        for (Size i = 0; i < count; i++) {
            int32_t group = ((int32_t *)groups.data)[i];
            float value = ((float *)values.data)[i];
            uint16_t set = ((uint16_t *)sets.data)[i];
            if (group) {
                Size at = (uint64_t)((uint32_t)group * 2654435761u) * size >> 32;
                while (slots[at].group && slots[at].group != group) at = (at + 1) % size;
                if (slots[at].group && slots[at].best > value) value = slots[at].best;
                slots[at].group = group, slots[at].best = value, set = slots[at].set |= set;
            }
            ((float *)best.data)[i] = value, ((uint16_t *)unions.data)[i] = set;
        }
    PyObject *result = slots ? PyTuple_Pack(2, best.object, unions.object) : NULL;
    give_back(&call);
    return result;
}

/* ---- Sessions (index/sessions.py) ---- */

FUNCTION(turns_around) {
    BEGIN(4);
    Array previous = borrow(&call, args[0], INT64),
          links[2] = {previous, borrow(&call, args[1], INT64)};
    Array visible = borrow_or_none(&call, args[2], MASK), rows = borrow(&call, args[3], INT64);
    Size count = rows.length, size = links[0].length;
    FITS(links[1].length == size && (!visible.data || visible.length == size));
    Array window = create(&call, 5 * count, INT64);
    if (!all_below(rows, size)) return finish(&call, NULL);
    int64_t *middle = memcpy((int64_t *)window.data + 2 * count, rows.data, count * rows.item);
    for (int side = 0; side < 2; side++)
        for (Size line = 0, step = side ? count : -count; line < 2; line++)
            for (int64_t *row = middle + line * step, *end = row + count; row < end; row++) {
                int64_t beside = ((int64_t *)links[side].data)[*row];
                if (OUTSIDE(beside, size)) return IN_RANGE(0), finish(&call, NULL);
                row[step] = !visible.data || ((uint8_t *)visible.data)[beside] ? beside : *row;
            }
    return finish(&call, window.object);
}

/* ---- Times (rank/periods.py) ---- */

typedef struct {
    long long after, before, longest;
} Limit;

SIMD static void mark_overlaps(const int64_t *starts, const int64_t *ends, Size count,
                               const Limit *limits, Size limit_count, uint8_t *restrict overlaps) {
    memset(overlaps, 0, count);
    /* Block by block, so that many limits still read memory only once. */
    for (Size block = 0; block < count; block += 1024)
        for (Size at = 0; at < limit_count; at++) {
            Limit limit = limits[at];
            for (Size i = block, end = i + 1024 < count ? i + 1024 : count; i < end; i++)
                overlaps[i] |= (starts[i] < limit.before) & (ends[i] > limit.after) &
                               ((int64_t)((uint64_t)ends[i] - starts[i]) <= limit.longest);
        }
}

FUNCTION(overlapping) {
    BEGIN(3);
    Array starts = borrow(&call, args[0], INT64), ends = borrow(&call, args[1], INT64);
    Size count = list_length(args[2]);
    FITS(starts.length == ends.length);
    Limit *limits = scratch(&call, count, sizeof(Limit));
    for (Size at = 0; at < count && !PyErr_Occurred(); at++)
        PyArg_Parse(PyList_GetItem(args[2], at), "(LLL)", &limits[at].after, &limits[at].before,
                    &limits[at].longest);
    Array overlaps = create(&call, starts.length, MASK);
    if (!PyErr_Occurred()) {
        PyThreadState *released = release_gil_if(starts.length > 50000);
        mark_overlaps(starts.data, ends.data, starts.length, limits, count, overlaps.data);
        take_gil(released);
    }
    return finish(&call, overlaps.object);
}

/* ---- Keywords (index/postings.py and rank/bm25.py) ---- */

typedef struct {
    const int32_t *passages;
    const uint16_t *frequencies;
    Size length, first;
} Span;

/* Where each key's postings lie in one run. Spans are written `step` apart. */
static Size find_spans(PyObject *part, PyObject *wanted, Span *spans, Size step) {
    Call call = {.view_count = 0, .block_count = 0};
    PyObject *own[4];
    Size first, total = 0;
    if (!PyArg_Parse(part, "(n(OOOO))", &first, own, own + 1, own + 2, own + 3)) return 0;
    Array keys = borrow(&call, own[0], INT64), offsets = borrow(&call, own[1], INT64);
    Array passages = borrow(&call, own[2], INT32), frequencies = borrow(&call, own[3], UINT16);
    FITS(offsets.length == keys.length + 1 && passages.length == frequencies.length);
    for (Size term = 0; !PyErr_Occurred() && keys.length && term < PyList_Size(wanted); term++) {
        const int64_t key = integer(PyList_GetItem(wanted, term)), *at = keys.data;
        for (Size left = keys.length; left > 1; left -= left / 2)
            at += at[left / 2] <= key ? left / 2 : 0;
        const int64_t *edges = (int64_t *)offsets.data + (at - (int64_t *)keys.data);
        if (*at != key) continue;
        if (!IN_RANGE(0 <= edges[0] && edges[0] <= edges[1] && edges[1] <= passages.length)) break;
        spans[term * step] =
            (Span){(int32_t *)passages.data + edges[0], (uint16_t *)frequencies.data + edges[0],
                   edges[1] - edges[0], first};
        total += edges[1] - edges[0];
    }
    /* The spans stay valid, because the caller holds the runs, and a run never changes. */
    give_back(&call);
    return total;
}

/* Returns how many rows it has listed, or -1 for an index that is out of range. */
static Size list_rows(const Span *spans, Size terms, Size runs, Array owners, Array alive,
                      int64_t *rows, float *frequencies, Size *counts) {
    Size length = 0;
    for (Size term = 0; term < terms; term++) {
        Size start = length;
        for (const Span *span = spans + term * runs; span < spans + (term + 1) * runs; span++)
            for (Size i = 0; i < span->length; i++) {
                int64_t row = span->first + span->passages[i];
                if (owners.data && OUTSIDE(row, owners.length)) return -1;
                if (owners.data) row = ((int32_t *)owners.data)[row];
                if (alive.data && OUTSIDE(row, alive.length)) return -1;
                if (alive.data && !((uint8_t *)alive.data)[row]) continue;
                if (owners.data && length > start && rows[length - 1] == row)
                    frequencies[length - 1] += span->frequencies[i];
                else
                    rows[length] = row, frequencies[length++] = span->frequencies[i];
            }
        counts[term] = length - start;
    }
    return length;
}

FUNCTION(find_postings) {
    BEGIN(4);
    Size runs = list_length(args[0]), terms = list_length(args[1]), total = 0, length = 0;
    Array owners = borrow_or_none(&call, args[2], INT32),
          alive = borrow_or_none(&call, args[3], MASK);
    Span *spans = scratch(&call, runs * terms, sizeof(Span));
    Size *counts = scratch(&call, terms, sizeof(Size));
    for (Size run = 0; run < runs && !PyErr_Occurred(); run++)
        total += find_spans(PyList_GetItem(args[0], run), args[1], spans + run, runs);
    Array rows = create(&call, total, INT64), frequencies = create(&call, total, FLOAT32);
    if (!PyErr_Occurred()) {
        PyThreadState *released = release_gil_if(total > 20000);
        length = list_rows(spans, terms, runs, owners, alive, rows.data, frequencies.data, counts);
        take_gil(released);
    }
    PyObject *listed = IN_RANGE(length >= 0) ? PyList_New(terms) : NULL, *result = NULL;
    for (Size term = 0; listed && term < terms; term++)
        PyList_SetItem(listed, term, PyLong_FromSsize_t(counts[term]));
    if (listed)
        result = Py_BuildValue("NNN", listed, PySequence_GetSlice(rows.object, 0, length),
                               PySequence_GetSlice(frequencies.object, 0, length));
    give_back(&call);
    return result;
}

typedef struct {
    Size count;
    float weight;
    uint16_t bit;
} Term;

static void add_terms(const Term *terms, Size count, const int64_t *rows, const float *frequencies,
                      const float *lengths, float slope, float base, float *scores,
                      uint16_t *sets) {
    for (const Term *term = terms; term < terms + count; term++)
        for (const int64_t *end = rows + term->count; rows < end; rows++, frequencies++) {
            scores[*rows] +=
                term->weight * *frequencies / (lengths[*rows] * slope + base + *frequencies);
            sets[*rows] |= term->bit;
        }
}

FUNCTION(sum_terms) {
    BEGIN(8);
    Size count = list_length(args[0]), total = 0;
    Array rows = borrow(&call, args[1], INT64), frequencies = borrow(&call, args[2], FLOAT32);
    FITS(list_length(args[3]) == count && list_length(args[4]) == count);
    Array lengths = borrow(&call, args[5], FLOAT32);
    float slope = real(args[6]), base = real(args[7]);
    Term *terms = scratch(&call, count, sizeof(Term));
    for (Size i = 0; terms && i < count; i++) {
        terms[i] = (Term){integer(PyList_GetItem(args[0], i)), real(PyList_GetItem(args[3], i)),
                          integer(PyList_GetItem(args[4], i))};
        if (FITS(!OUTSIDE(terms[i].count, rows.length + 1))) total += terms[i].count;
    }
    FITS(total == rows.length && total == frequencies.length);
    Array scores = create(&call, lengths.length, FLOAT32),
          sets = create(&call, lengths.length, UINT16);
    PyObject *result = NULL;
    if (all_below(rows, lengths.length)) {
        PyThreadState *released = release_gil_if(total > 10000 || lengths.length > 50000);
        memset(scores.data, 0, scores.length * scores.item);
        memset(sets.data, 0, sets.length * sets.item);
        add_terms(terms, count, rows.data, frequencies.data, lengths.data, slope, base, scores.data,
                  sets.data);
        take_gil(released);
        result = PyTuple_Pack(2, scores.object, sets.object);
    }
    give_back(&call);
    return result;
}

/* ---- Vectors (index/dense.py) ---- */

SIMD static inline Floats load_8(const char *numbers, Size item) {
    return item == 2 ? WIDEN_8(numbers) : *(const Floats *)numbers;
}

/* The order of its sums depends only on `width`, so equal vectors get equal products. */
SIMD static inline float product(const char *row, Size item, const float *vector, Size width) {
    Floats sums[4] = {{0}};
    Size at = 0;
    for (; at + 32 <= width; at += 32)
        for (int i = 0; i < 4; i++)
            sums[i] +=
                load_8(row + (at + 8 * i) * item, item) * *(const Floats *)(vector + at + 8 * i);
    for (; at < width; at += 8) {
        Floats own = {0}, other = {0};
        Size left = width - at < 8 ? width - at : 8;
        memcpy(&own, row + at * item, left * item);
        memcpy(&other, vector + at, left * sizeof(float));
        sums[0] += load_8((const char *)&own, item) * other;
    }
    Floats sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    return ((sum[0] + sum[1]) + (sum[2] + sum[3])) + ((sum[4] + sum[5]) + (sum[6] + sum[7]));
}

SIMD static void multiply_rows(Array matrix, const int64_t *rows, Size count, const float *vector,
                               float *out) {
    const char *start = matrix.data;
    Size bytes = matrix.width * matrix.item;
    for (Size i = 0; i < count; i++) {
        /* The rows lie far apart in memory, so each is fetched while earlier ones are worked on. */
        for (Size at = 0; i + 4 < count && at < bytes; at += 64)
            __builtin_prefetch(start + rows[i + 4] * bytes + at);
        out[i] = matrix.item == 2 ? product(start + rows[i] * bytes, 2, vector, matrix.width)
                                  : product(start + rows[i] * bytes, 4, vector, matrix.width);
    }
}

FUNCTION(products) {
    BEGIN(3);
    Array matrix = borrow(&call, args[0], VECTORS), rows = borrow(&call, args[1], INT64);
    Array vector = borrow(&call, args[2], FLOAT32), out = create(&call, rows.length, FLOAT32);
    if (FITS(matrix.width && matrix.width == vector.length) &&
        all_below(rows, matrix.length / matrix.width)) {
        PyThreadState *released = release_gil_if(rows.length * matrix.width > 150000);
        multiply_rows(matrix, rows.data, rows.length, vector.data, out.data);
        take_gil(released);
    }
    return finish(&call, out.object);
}

/* ---- Token matching (rank/tokens.py) ---- */

enum { LANES = 16 };
typedef struct {
    const uint8_t *signs;
    Size tokens;
} Passage;

/* Adds the weighted matches of up to 16 query tokens, one to a lane, to each passage's score.
 * A table holds, for every four dimensions, the sum of the levels under each pattern of signs. */
SIMD static void match_tokens(const Passage *passages, Size count, const float *vectors, Size lanes,
                              Size width, const double *weights, Shorts *levels, double *scores) {
    Size bytes = (width + 7) / 8;
    Shorts *table = levels + 8 * bytes;
    double sums[LANES] = {0}, sizes[LANES] = {0};
    for (Size lane = 0; lane < lanes; lane++) {
        const float *vector = vectors + lane * width;
        /* Without their signs, floats compare as their bits do. */
        union {
            int32_t bits;
            float value;
        } most = {0}, one;
        for (Size at = 0; at < width; at++) {
            one.value = fabsf(vector[at]);
            most.bits = one.bits > most.bits ? one.bits : most.bits;
        }
        float scale = 1024 / most.value;
        int32_t sum = 0, size = 0, is_sound = isfinite(scale) && isfinite(most.value);
        for (Size at = 0; at < width; at++) {
            int32_t level = is_sound ? (int32_t)rintf(vector[at] * scale) : 0;
            levels[at][lane] = level, sum += level, size += abs(level);
        }
        sums[lane] = sum, sizes[lane] = size;
    }
    for (Size four = 0; four < 2 * bytes; four++)
        for (int bit = 0; bit < 4; bit++)
            for (int rest = 0; rest < 1 << bit; rest++)
                table[16 * four + (1 << bit) + rest] =
                    table[16 * four + rest] + levels[4 * four + 3 - bit];

    for (Size p = 0; p < count; p++) {
        int32_t best[LANES];
        for (int lane = 0; lane < LANES; lane++) best[lane] = INT32_MIN;
        for (Size token = 0; token < passages[p].tokens; token++) {
            const uint8_t *signs = passages[p].signs + token * bytes;
            union {
                Ints halves[2];
                int32_t lanes[LANES];
            } total = {{{0}}};
            /* 24 levels cannot overflow 16 bits. */
            for (Size at = 0; at < bytes; at += 3) {
                union {
                    Shorts whole;
                    HalfShorts halves[2];
                } part = {{0}};
                for (Size i = at; i < at + 3; i++)
                    if (i < bytes)
                        part.whole +=
                            table[32 * i + (signs[i] >> 4)] + table[32 * i + 16 + (signs[i] & 15)];
                for (int half = 0; half < 2; half++)
                    total.halves[half] += __builtin_convertvector(part.halves[half], Ints);
            }
            for (int lane = 0; lane < LANES; lane++)
                best[lane] = total.lanes[lane] > best[lane] ? total.lanes[lane] : best[lane];
        }
        for (Size lane = 0; lane < lanes; lane++)
            scores[p] += (2.0 * best[lane] - sums[lane]) / sizes[lane] * weights[lane];
    }
}

FUNCTION(token_scores) {
    BEGIN(3);
    Size count = list_length(args[0]);
    Array vectors = borrow(&call, args[1], FLOAT32), weights = borrow(&call, args[2], FLOAT64);
    Size width = vectors.width, bytes = (width + 7) / 8;
    FITS(width && vectors.length == weights.length * width);
    Passage *passages = scratch(&call, count, sizeof(Passage));
    /* For each byte of signs: its 8 levels, and 2 times 16 entries of the table. */
    Shorts *levels = scratch(&call, 40 * bytes + 1, sizeof(Shorts));
    Array out = create(&call, count, FLOAT64);
    double *scores = out.data, *weight = weights.data, total = 0;
    /* The copy keeps the passages alive while other threads run. */
    PyObject *held = PyErr_Occurred() ? NULL : PyList_AsTuple(args[0]);
    for (Size p = 0; held && p < count && !PyErr_Occurred(); p++) {
        PyObject *bits = PyTuple_GetItem(held, p);
        char *signs = NULL;
        Size length = 0;
        if (bits && bits != Py_None) PyBytes_AsStringAndSize(bits, &signs, &length);
        passages[p] = (Passage){(uint8_t *)signs, length % bytes ? 0 : length / bytes};
        scores[p] = passages[p].tokens ? 0 : NAN;
    }
    if (!PyErr_Occurred()) {
        /* A table that starts on a cache line is read faster. */
        levels = (Shorts *)(((uintptr_t)levels + 31) & ~(uintptr_t)31);
        PyThreadState *released = release_gil_if(count > 20);
        for (Size at = 0; at < weights.length; at += LANES) {
            Size lanes = weights.length - at < LANES ? weights.length - at : LANES;
            const float *own = (float *)vectors.data + at * width;
            match_tokens(passages, count, own, lanes, width, weight + at, levels, scores);
        }
        take_gil(released);
        for (Size at = 0; at < weights.length; at++) total += weight[at];
        for (Size p = 0; p < count; p++) scores[p] /= total;
    }
    Py_XDECREF(held);
    return finish(&call, out.object);
}

/* ---- The module ---- */

#define LISTED(name) {#name, (PyCFunction)(void (*)(void))name, METH_FASTCALL, NULL}
static PyMethodDef functions[] = {
    LISTED(best_rows),     LISTED(distinct_by),
    LISTED(find_postings), LISTED(sum_terms),
    LISTED(pooled),        LISTED(turns_around),
    LISTED(products),      LISTED(token_scores),
    LISTED(overlapping),   {NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_kernel", NULL, -1, functions};

PyMODINIT_FUNC PyInit__kernel(void) {
    if (!require(processor_suits(), PyExc_ImportError, "The kernel needs a processor with AVX2."))
        return NULL;
    PyObject *numpy = PyImport_ImportModule("numpy");
    numpy_empty = numpy ? PyObject_GetAttrString(numpy, "empty") : NULL;
    Py_XDECREF(numpy);
    return numpy_empty ? PyModule_Create(&definition) : NULL;
}
