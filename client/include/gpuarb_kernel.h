/*
 * One plain C or C++ source as a module for every back end.
 *
 *     GPUARB_KERNEL(scale, (float *, data), (float, factor), (uint32_t, n))
 *     {
 *         uint64_t i = gpuarb_global_index();
 *
 *         if (i < n)
 *             data[i] *= factor;
 *     }
 *
 *     cc -O2 -shared -fPIC scale.c -o scale.so
 *     clang --target=nvptx64-nvidia-cuda -march=sm_60 --cuda-feature=+ptx63 \
 *         -ffreestanding -O2 -S scale.c -o scale.ptx
 *     clang --target=amdgcn-amd-amdhsa -mcpu=gfx942 -mcode-object-version=4 -nogpulib \
 *         -ffreestanding -O2 scale.c -o scale.co
 *
 * The CPU runs a block's threads one after another, so a thread must never wait for another, and
 * there is no barrier to call in mid-function. gpuarb_another_pass() takes its place.
 *
 * A program that loads CPU modules defines GPUARB_KERNEL_LOADER, and gets only their format.
 */
#ifndef GPUARB_KERNEL_H
#define GPUARB_KERNEL_H

#include <stddef.h>
#include <stdint.h>

struct gpuarb_dim3 {
    uint32_t x, y, z;
};

/*
 * The format of a CPU module: a shared object that exports one struct gpuarb_cpu_module under the
 * name below. A version's layout never changes, and a loader refuses versions that it does not
 * know.
 */

#define GPUARB_CPU_MODULE_SYMBOL "gpuarb_cpu_module"
#define GPUARB_CPU_MODULE_VERSION 1

struct gpuarb_cpu_block {
    struct gpuarb_dim3 grid_size;
    struct gpuarb_dim3 block_size;
    struct gpuarb_dim3 index;
    uint32_t cu;
    void *shared; /* aligned to 16 bytes */
    uint64_t (*clock_ns)(void);
};

/* Arguments are laid out like the members of a struct, as they are on both vendors' GPUs. */
struct gpuarb_cpu_parameter {
    uint32_t offset;
    uint32_t size;
    uint32_t is_pointer;
};

struct gpuarb_cpu_kernel {
    const char *name;
    /* Runs every thread of one block. The arguments need no alignment. */
    void (*run_block)(const struct gpuarb_cpu_block *block, const void *arguments);
    const struct gpuarb_cpu_parameter *parameters;
    uint32_t parameter_count;
    uint32_t argument_bytes; /* to the end of the last parameter */
};

struct gpuarb_cpu_module {
    uint32_t version;
    const struct gpuarb_cpu_kernel *const *kernels; /* in no particular order */
    const struct gpuarb_cpu_kernel *const *kernels_end;
};

#ifndef GPUARB_KERNEL_LOADER

#include "gpuarb_math.h"

/* GPUARB_KERNEL(name, (type, parameter), ...) { body }, with 0 to 12 parameters. */
#define GPUARB_KERNEL(...)                                                                         \
    GPUARB_BODY_(__VA_ARGS__);                                                                     \
    GPUARB_ENTRY_(GPUARB_FIRST_(__VA_ARGS__, ~), __VA_ARGS__)                                      \
    GPUARB_BODY_(__VA_ARGS__)

/* These work only in a kernel's own body. Pass their values to any function that it calls. */

/* Each is a struct gpuarb_dim3. The grid's size is in blocks. */
#define gpuarb_thread_index() (gpuarb_self_->thread)
#define gpuarb_block_index() (gpuarb_self_->block)
#define gpuarb_block_size() (gpuarb_self_->block_size)
#define gpuarb_grid_size() (gpuarb_self_->grid_size)

/* Counted with x fastest: the thread in its block, the block in the grid, the thread in the grid.
 */
#define gpuarb_linear_thread() gpuarb_linear_(gpuarb_thread_index(), gpuarb_block_size())
#define gpuarb_linear_block() gpuarb_linear_(gpuarb_block_index(), gpuarb_grid_size())
#define gpuarb_global_index()                                                                      \
    (gpuarb_linear_block() * gpuarb_volume(gpuarb_block_size()) + gpuarb_linear_thread())

/* The launch's shared_bytes, private to the block, aligned to 16 bytes and not initialised. */
#define gpuarb_shared() (gpuarb_self_->shared)

/* The CU's bit in a mask. On AMD it is a hardware id instead, which only tells CUs apart. */
#define gpuarb_cu() gpuarb_cu_(gpuarb_self_)

/* The device's clock, from an arbitrary origin. */
#define gpuarb_clock_ns() gpuarb_clock_ns_(gpuarb_self_)

/*
 * A barrier at the end of the body: once all of the block's threads have returned, each runs the
 * body again, with gpuarb_pass() one higher, and sees what the others wrote. Local variables start
 * afresh. In any one pass, either all of the block's threads ask for another or none does.
 */
#define gpuarb_another_pass() ((void)(gpuarb_self_->another_pass = 1))
#define gpuarb_pass() (gpuarb_self_->pass)

/*
 * These also work in functions that a kernel calls, as do gpuarb_exp(), gpuarb_log(),
 * gpuarb_sqrt(), gpuarb_sin(), gpuarb_cos() and gpuarb_tanh() from <gpuarb_math.h>.
 */

static inline uint64_t gpuarb_volume(struct gpuarb_dim3 size)
{
    return (uint64_t)size.x * size.y * size.z;
}

/* Adds to an integer, a float or a double, atomically on the device. Returns the old value. */
#define gpuarb_atomic_add(pointer, value) GPUARB_ATOMIC_ADD_(pointer, value)

/* Orders this thread's earlier accesses before its later ones, for the device and the host. */
static inline void gpuarb_fence(void)
{
#ifdef __NVPTX__
    __nvvm_membar_sys();
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

/* The rest is implementation. Names that end in an underscore may change. */

struct gpuarb_thread_ {
    struct gpuarb_dim3 thread, block, block_size, grid_size;
    uint32_t pass, another_pass;
    void *shared;
    const struct gpuarb_cpu_block *cpu;
};

static inline uint64_t gpuarb_linear_(struct gpuarb_dim3 index, struct gpuarb_dim3 size)
{
    return ((uint64_t)index.z * size.y + index.y) * size.x + index.x;
}

#ifdef __cplusplus
#define GPUARB_C_LINKAGE_ extern "C"
#else
#define GPUARB_C_LINKAGE_
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names. */
/* clang-format off */
#ifdef __clang__
#define GPUARB_ATOMIC_ADD_(pointer, value) __atomic_fetch_add(pointer, value, __ATOMIC_RELAXED)
#else /* gcc's built-in function takes no floating-point number */
#define GPUARB_DEFINE_ADD_(name, type)                                                             \
    static inline type name(volatile type *sum, type value)                                        \
    {                                                                                              \
        type seen, wanted;                                                                         \
                                                                                                   \
        __atomic_load(sum, &seen, __ATOMIC_RELAXED);                                               \
        do                                                                                         \
            wanted = seen + value;                                                                 \
        while (!__atomic_compare_exchange(sum, &seen, &wanted, 1, __ATOMIC_RELAXED,                \
                                          __ATOMIC_RELAXED));                                      \
        return seen;                                                                               \
    }
#ifdef __cplusplus
GPUARB_DEFINE_ADD_(gpuarb_add_, float)
GPUARB_DEFINE_ADD_(gpuarb_add_, double)
template <typename T> static inline T gpuarb_add_(volatile T *sum, decltype(T()) value)
{
    return __atomic_fetch_add(sum, value, __ATOMIC_RELAXED);
}
#define GPUARB_ATOMIC_ADD_(pointer, value) gpuarb_add_(pointer, value)
#else
GPUARB_DEFINE_ADD_(gpuarb_add_float_, float)
GPUARB_DEFINE_ADD_(gpuarb_add_double_, double)
/* The branches that are not chosen must compile too, so each casts the pointer. */
#define GPUARB_AS_(type, pointer) ((volatile type *)(volatile void *)(pointer))
#define GPUARB_ATOMIC_ADD_(pointer, value) _Generic(*(pointer),                                    \
    float: gpuarb_add_float_(GPUARB_AS_(float, pointer), (float)(value)),                          \
    double: gpuarb_add_double_(GPUARB_AS_(double, pointer), (double)(value)),                      \
    default: __atomic_fetch_add(_Generic(*(pointer), float: GPUARB_AS_(int, pointer),              \
                                         double: GPUARB_AS_(int, pointer), default: (pointer)),    \
                                value, __ATOMIC_RELAXED))
#endif
#endif

#define GPUARB_FIRST_(first, ...) first
#define GPUARB_JOIN_(a, b) GPUARB_PASTE_(a, b)
#define GPUARB_PASTE_(a, b) a##b
#define GPUARB_OPEN_(...) __VA_ARGS__
#define GPUARB_APPLY_(f, ...) f(__VA_ARGS__)
#define GPUARB_COUNT_(...) GPUARB_PICK_(__VA_ARGS__, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)
#define GPUARB_PICK_(kernel, a, b, c, d, e, f, g, h, i, j, k, l, count, ...) count

/* GPUARB_EACH_(f, kernel, (type, name), ...) gives f(kernel, type, name) for each parameter. */
#define GPUARB_EACH_(f, ...) GPUARB_JOIN_(GPUARB_EACH_, GPUARB_COUNT_(__VA_ARGS__))(f, __VA_ARGS__)
#define GPUARB_EACH_0(f, k)
#define GPUARB_EACH_1(f, k, p) GPUARB_APPLY_(f, k, GPUARB_OPEN_ p)
#define GPUARB_EACH_2(f, k, p, ...) GPUARB_EACH_1(f, k, p) GPUARB_EACH_1(f, k, __VA_ARGS__)
#define GPUARB_EACH_3(f, k, p, ...) GPUARB_EACH_1(f, k, p) GPUARB_EACH_2(f, k, __VA_ARGS__)
#define GPUARB_EACH_4(f, k, p, ...) GPUARB_EACH_1(f, k, p) GPUARB_EACH_3(f, k, __VA_ARGS__)
#define GPUARB_EACH_5(f, k, p, ...) GPUARB_EACH_1(f, k, p) GPUARB_EACH_4(f, k, __VA_ARGS__)
#define GPUARB_EACH_6(f, k, p, ...) GPUARB_EACH_1(f, k, p) GPUARB_EACH_5(f, k, __VA_ARGS__)
#define GPUARB_EACH_7(f, k, p, ...) GPUARB_EACH_1(f, k, p) GPUARB_EACH_6(f, k, __VA_ARGS__)
#define GPUARB_EACH_8(f, k, p, ...) GPUARB_EACH_1(f, k, p) GPUARB_EACH_7(f, k, __VA_ARGS__)
#define GPUARB_EACH_9(f, k, p, ...) GPUARB_EACH_1(f, k, p) GPUARB_EACH_8(f, k, __VA_ARGS__)
#define GPUARB_EACH_10(f, k, p, ...) GPUARB_EACH_1(f, k, p) GPUARB_EACH_9(f, k, __VA_ARGS__)
#define GPUARB_EACH_11(f, k, p, ...) GPUARB_EACH_1(f, k, p) GPUARB_EACH_10(f, k, __VA_ARGS__)
#define GPUARB_EACH_12(f, k, p, ...) GPUARB_EACH_1(f, k, p) GPUARB_EACH_11(f, k, __VA_ARGS__)

#define GPUARB_PARAMETER_(kernel, type, name) , type name
#define GPUARB_BODY_NAME_(...) GPUARB_JOIN_(gpuarb_body_, GPUARB_FIRST_(__VA_ARGS__, ~))
#define GPUARB_BODY_(...)                                                                          \
    static inline __attribute__((always_inline)) void GPUARB_BODY_NAME_(__VA_ARGS__)(              \
        struct gpuarb_thread_ *gpuarb_self_ __attribute__((unused))                                \
        GPUARB_EACH_(GPUARB_PARAMETER_, __VA_ARGS__))
/* clang-format on */

#if defined(__NVPTX__) || defined(__AMDGCN__)

extern __attribute__((address_space(3), aligned(16))) char gpuarb_shared_memory_[];

#define GPUARB_XYZ_(prefix) { (uint32_t)prefix##x(), (uint32_t)prefix##y(), (uint32_t)prefix##z() }

#ifdef __NVPTX__

#define GPUARB_CALLING_CONVENTION_ nvptx_kernel
#define gpuarb_barrier_() __syncthreads()
#define gpuarb_cu_(self) ((void)(self), (uint32_t)__nvvm_read_ptx_sreg_smid())
#define gpuarb_clock_ns_(self) ((void)(self), (uint64_t)__nvvm_read_ptx_sreg_globaltimer())

static inline struct gpuarb_thread_ gpuarb_this_thread_(void)
{
    struct gpuarb_thread_ self = {
        .thread = GPUARB_XYZ_(__nvvm_read_ptx_sreg_tid_),
        .block = GPUARB_XYZ_(__nvvm_read_ptx_sreg_ctaid_),
        .block_size = GPUARB_XYZ_(__nvvm_read_ptx_sreg_ntid_),
        .grid_size = GPUARB_XYZ_(__nvvm_read_ptx_sreg_nctaid_),
        .pass = 0,
        .another_pass = 0,
        .shared = (void *)gpuarb_shared_memory_,
        .cpu = NULL,
    };

    return self;
}

#else

/* A kernel cannot ask for its clock's rate. Define this for a card whose rate differs. */
#ifndef GPUARB_AMD_TICK_NS
#if defined(__gfx900__) || defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__) ||    \
    defined(__gfx9_generic__)
#define GPUARB_AMD_TICK_NS 40
#else
#define GPUARB_AMD_TICK_NS 10
#endif
#endif

#define GPUARB_CALLING_CONVENTION_ amdgpu_kernel
#define gpuarb_cu_(self) ((void)(self), gpuarb_hardware_id_())
#define gpuarb_clock_ns_(self)                                                                     \
    ((void)(self), (uint64_t)__builtin_readsteadycounter() * GPUARB_AMD_TICK_NS)
#define GPUARB_REGISTER_(id, first_bit, bits)                                                      \
    __builtin_amdgcn_s_getreg((id) | (first_bit) << 6 | ((bits) - 1) << 11)

/* The shader engine and array, the CU or WGP within them, and the chiplet where there are any. */
static inline uint32_t gpuarb_hardware_id_(void)
{
#if defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__) ||    \
    defined(__gfx9_4_generic__)
    return GPUARB_REGISTER_(20, 0, 4) << 8 | GPUARB_REGISTER_(4, 8, 8);
#elif defined(__GFX9__)
    return GPUARB_REGISTER_(4, 8, 8);
#else
    return GPUARB_REGISTER_(23, 18, 3) << 5 | GPUARB_REGISTER_(23, 16, 1) << 4 |
           GPUARB_REGISTER_(23, 10, 4);
#endif
}

static inline void gpuarb_barrier_(void)
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

static inline struct gpuarb_thread_ gpuarb_this_thread_(void)
{
    struct gpuarb_dim3 size = GPUARB_XYZ_(__builtin_amdgcn_workgroup_size_);
    struct gpuarb_dim3 threads = GPUARB_XYZ_(__builtin_amdgcn_grid_size_);
    struct gpuarb_thread_ self = {
        .thread = GPUARB_XYZ_(__builtin_amdgcn_workitem_id_),
        .block = GPUARB_XYZ_(__builtin_amdgcn_workgroup_id_),
        .block_size = size,
        .grid_size = { threads.x / size.x, threads.y / size.y, threads.z / size.z },
        .pass = 0,
        .another_pass = 0,
        .shared = (void *)gpuarb_shared_memory_,
        .cpu = NULL,
    };

    return self;
}

#endif

/* clang-format off */
#define GPUARB_ARGUMENT_(kernel, type, name) , name

/* The parameters without their leading comma, or void where there are none. */
#define GPUARB_SIGNATURE_(...)                                                                     \
    GPUARB_APPLY_(GPUARB_JOIN_(GPUARB_SIGNATURE_, GPUARB_ANY_(__VA_ARGS__)),                       \
                  ~ GPUARB_EACH_(GPUARB_PARAMETER_, __VA_ARGS__))
#define GPUARB_ANY_(...) GPUARB_PICK_(__VA_ARGS__, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, ~)
#define GPUARB_SIGNATURE_0(...) void
#define GPUARB_SIGNATURE_1(first, ...) __VA_ARGS__

#define GPUARB_ENTRY_(kernel, ...)                                                                 \
    GPUARB_C_LINKAGE_ __attribute__((GPUARB_CALLING_CONVENTION_, visibility("protected")))         \
    void kernel(GPUARB_SIGNATURE_(__VA_ARGS__));                                                   \
    __attribute__((GPUARB_CALLING_CONVENTION_))                                                    \
    void kernel(GPUARB_SIGNATURE_(__VA_ARGS__))                                                    \
    {                                                                                              \
        struct gpuarb_thread_ gpuarb_self_ = gpuarb_this_thread_();                                \
                                                                                                   \
        for (;; gpuarb_self_.pass++, gpuarb_self_.another_pass = 0) {                              \
            GPUARB_BODY_NAME_(kernel)(&gpuarb_self_ GPUARB_EACH_(GPUARB_ARGUMENT_, __VA_ARGS__));  \
            if (!gpuarb_self_.another_pass)                                                        \
                return;                                                                            \
            gpuarb_barrier_();                                                                     \
        }                                                                                          \
    }
/* clang-format on */

#else /* the CPU */

#define gpuarb_cu_(self) ((self)->cpu->cu)
#define gpuarb_clock_ns_(self) ((self)->cpu->clock_ns())

/* The linker gathers the kernels of all of a module's files in one section, and names its ends. */
extern const struct gpuarb_cpu_kernel *const gpuarb_kernels_[] __asm__("__start_gpuarb_kernels")
    __attribute__((weak, visibility("hidden")));
extern const struct gpuarb_cpu_kernel *const gpuarb_kernels_end_[] __asm__("__stop_gpuarb_kernels")
    __attribute__((weak, visibility("hidden")));

GPUARB_C_LINKAGE_ __attribute__((weak, visibility("default")))
const struct gpuarb_cpu_module gpuarb_cpu_module = {
    GPUARB_CPU_MODULE_VERSION,
    gpuarb_kernels_,
    gpuarb_kernels_end_,
};

#if __has_attribute(retain)
#define GPUARB_KEEP_ used, retain
#else
#define GPUARB_KEEP_ used
#endif

/* clang-format off */
#define GPUARB_MEMBER_(kernel, type, name) type name;
#define GPUARB_ARGUMENT_(kernel, type, name) , arguments.name
#define GPUARB_OFFSET_(kernel, name) offsetof(struct gpuarb_arguments_##kernel, name)
#define GPUARB_DESCRIBE_(kernel, type, name)                                                       \
    { GPUARB_OFFSET_(kernel, name), sizeof(type),                                                  \
      __builtin_classify_type(*(type *)0) == __builtin_classify_type((void *)0) },
#define GPUARB_ALONG_(axis)                                                                        \
    for (self.thread.axis = 0; self.thread.axis < self.block_size.axis; self.thread.axis++)

#define GPUARB_ENTRY_(kernel, ...) GPUARB_CPU_ENTRY_(kernel, __VA_ARGS__)
#define GPUARB_CPU_ENTRY_(kernel, ...)                                                             \
    struct gpuarb_arguments_##kernel {                                                             \
        GPUARB_EACH_(GPUARB_MEMBER_, __VA_ARGS__)                                                  \
        char gpuarb_end_;                                                                          \
    };                                                                                             \
    static void gpuarb_run_##kernel(const struct gpuarb_cpu_block *block, const void *bytes)       \
    {                                                                                              \
        struct gpuarb_arguments_##kernel arguments;                                                \
        struct gpuarb_thread_ self = {                                                             \
            { 0, 0, 0 }, block->index, block->block_size, block->grid_size,                        \
            0, 0, block->shared, block,                                                            \
        };                                                                                         \
                                                                                                   \
        __builtin_memcpy(&arguments, bytes, GPUARB_OFFSET_(kernel, gpuarb_end_));                  \
        do {                                                                                       \
            self.another_pass = 0;                                                                 \
            GPUARB_ALONG_(z) GPUARB_ALONG_(y) GPUARB_ALONG_(x)                                     \
                gpuarb_body_##kernel(&self GPUARB_EACH_(GPUARB_ARGUMENT_, __VA_ARGS__));           \
            self.pass++;                                                                           \
        } while (self.another_pass);                                                               \
    }                                                                                              \
    static const struct gpuarb_cpu_parameter gpuarb_parameters_##kernel[] = {                      \
        GPUARB_EACH_(GPUARB_DESCRIBE_, __VA_ARGS__) { 0, 0, 0 }                                    \
    };                                                                                             \
    static const struct gpuarb_cpu_kernel gpuarb_kernel_##kernel = {                               \
        #kernel, gpuarb_run_##kernel, gpuarb_parameters_##kernel,                                  \
        GPUARB_COUNT_(__VA_ARGS__), GPUARB_OFFSET_(kernel, gpuarb_end_),                           \
    };                                                                                             \
    __attribute__((GPUARB_KEEP_, section("gpuarb_kernels")))                                       \
    static const struct gpuarb_cpu_kernel *const gpuarb_entry_##kernel = &gpuarb_kernel_##kernel;
/* clang-format on */

#endif
/* NOLINTEND(bugprone-macro-parentheses) */

#endif /* GPUARB_KERNEL_LOADER */
#endif
