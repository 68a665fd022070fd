/* The best configurations of @NAME@ that tune has found. C99 or C++, with nothing to link. */
#ifndef @NAME@_LOOKUP_H
#define @NAME@_LOOKUP_H

typedef struct {
    const char *device;
    const char *backend;
    const char *evidence; /* where `seconds` comes from: "measured", "synthesized" or "estimated" */
    double seconds;
    /* The sizes that it was tuned at. */
@MEMBERS@} @NAME@_entry;

static const @NAME@_entry @NAME@_entries[] = {
@ROWS@};

/* 2 if `text` is `part`, 1 if it holds it or there is no `part`, and else 0. */
static inline int @NAME@_match_(const char *text, const char *part) {
    if (!part) return 1;
    for (const char *start = text; *start; start++) {
        int length = 0;
        while (part[length] && part[length] == start[length]) length++;
        if (!part[length]) return start == text && !start[length] ? 2 : 1;
    }
    return 0;
}

static inline double @NAME@_ratio_(long long a, long long b) {
    double low = (double)(a < b ? a : b), high = (double)(a < b ? b : a);
    return low > 0 ? high / low : 1 + high - low;
}

/* The entry with the closest sizes, by ratio, or null if the device has none. Its configuration need not be valid at yours.
 * `device` is a device's whole name, or else a part of one, or null for any. */
static inline const @NAME@_entry *@NAME@_nearest(const char *device@PARAMETERS@) {
    const @NAME@_entry *best_ = 0;
    double least_ = 0;
    int needed_ = 1;
    for (unsigned place_ = 0; place_ < sizeof @NAME@_entries / sizeof *@NAME@_entries; place_++) {
        const @NAME@_entry *entry_ = &@NAME@_entries[place_];
        int match_ = @NAME@_match_(entry_->device, device);
        double distance_ = 1.0@RATIOS@;
        if (match_ > needed_ || (match_ == needed_ && (!best_ || distance_ < least_))) {
            best_ = entry_;
            least_ = distance_;
            needed_ = match_;
        }
    }
    return best_;
}

/* The entry that was tuned at exactly these sizes, or null. */
static inline const @NAME@_entry *@NAME@_lookup(const char *device@PARAMETERS@) {
    const @NAME@_entry *entry_ = @NAME@_nearest(device@ARGUMENTS@);
    return entry_@EQUAL@ ? entry_ : 0;
}

#endif
