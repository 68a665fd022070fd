#line 1 "the call of the entry point"
#ifdef __cplusplus
struct tune_pointer {
    void *tune_address;
    template <class tune_type> operator tune_type *() const { return (tune_type *)tune_address; }
};
#define tune_array(tune_slot) tune_pointer{tune_slots[tune_slot]}
extern "C"
#else
#pragma GCC diagnostic error "-Wimplicit-function-declaration"
#pragma GCC diagnostic error "-Wint-conversion"
#define tune_array(tune_slot) tune_slots[tune_slot]
#endif
__attribute__((__visibility__("default"))) int tune_call(void *const *tune_slots) {
    @BODY@
}
