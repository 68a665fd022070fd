
/* Spells a kernel's parameters as three bytes each: whether it is a pointer, a kind of number, and its size.
 * Every name has a prefix, since the user's macros are in force. */
template <char tune_k, int tune_n> struct tune_is { enum { tune_pointer = 'v', tune_kind = tune_k, tune_bytes = tune_n }; };
template <class tune_t> constexpr auto tune_size(int) -> decltype(sizeof(tune_t)) { return sizeof(tune_t) < 256 ? sizeof(tune_t) : 0; }
template <class tune_t> constexpr int tune_size(...) { return 0; }
template <class tune_t> struct tune_type : tune_is<__is_enum(tune_t) ? 'i' : '?', tune_size<tune_t>(0)> {};
template <class tune_t> struct tune_pointee : tune_type<tune_t> {};
template <class tune_t> struct tune_pointee<const tune_t> : tune_pointee<tune_t> {};
template <class tune_t> struct tune_pointee<volatile tune_t> : tune_pointee<tune_t> {};
template <class tune_t> struct tune_pointee<const volatile tune_t> : tune_pointee<tune_t> {};
template <class tune_t, unsigned long tune_n> struct tune_pointee<tune_t[tune_n]> : tune_pointee<tune_t> {};
template <class tune_t, unsigned long tune_n> struct tune_pointee<const tune_t[tune_n]> : tune_pointee<tune_t> {};
template <> struct tune_pointee<void> : tune_is<'?', 1> {};
template <class tune_t> struct tune_type<tune_t *> : tune_pointee<tune_t> { enum { tune_pointer = '*' }; };
template <class tune_t> struct tune_type<tune_t *__restrict__> : tune_type<tune_t *> {};

#define TUNE_NUMBER(tune_t, tune_k) template <> struct tune_type<tune_t> : tune_is<tune_k, sizeof(tune_t)> {};
#define TUNE_NUMBERS(tune_t, tune_k, tune_stem)                           \
    TUNE_NUMBER(tune_t, tune_k)                                           \
    template <> struct tune_pointee<tune_stem##2> : tune_type<tune_t> {}; \
    template <> struct tune_pointee<tune_stem##3> : tune_type<tune_t> {};
TUNE_NUMBER(bool, 'u') TUNE_NUMBER(char, 'i') TUNE_NUMBER(signed char, 'i') TUNE_NUMBER(unsigned char, 'u')
TUNE_NUMBER(long, 'i') TUNE_NUMBER(unsigned long, 'u') TUNE_NUMBER(long long, 'i') TUNE_NUMBER(unsigned long long, 'u')
TUNE_NUMBER(short, 'i') TUNE_NUMBER(unsigned short, 'u')
TUNE_NUMBERS(int, 'i', int) TUNE_NUMBERS(unsigned, 'u', uint) TUNE_NUMBERS(float, 'f', float) TUNE_NUMBERS(double, 'f', double)
template <> struct tune_pointee<float4> : tune_type<float> {};
#ifdef __CUDA_FP16_H__
TUNE_NUMBER(__half, 'h')
template <> struct tune_pointee<__half2> : tune_type<__half> {};
#endif
#ifdef __CUDA_BF16_H__
TUNE_NUMBER(__nv_bfloat16, 'b')
template <> struct tune_pointee<__nv_bfloat162> : tune_type<__nv_bfloat16> {};
#endif

struct tune_spelt { unsigned char tune_pointer, tune_kind, tune_bytes; };
template <int tune_n> struct tune_list { tune_spelt tune_all[tune_n + 1]; };
template <class tune_f> struct tune_signature;
template <class... tune_t> struct tune_signature<void (*)(tune_t...)> {
    __host__ __device__ static constexpr tune_list<sizeof...(tune_t)> tune_get() {
        return {{{tune_type<tune_t>::tune_pointer, tune_type<tune_t>::tune_kind, tune_type<tune_t>::tune_bytes}..., {'.', '.', '.'}}};
    }
};
