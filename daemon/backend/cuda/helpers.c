/* The back end's own kernels, in PTX so that every store and fence is exactly as written. */
#include <assert.h>

#include "daemon/backend/cuda/internal.h"

static_assert(STREAM_DEPTH == 64 && sizeof(struct stamp) == 16 && CU_MAX == 1024 &&
                  offsetof(struct stamp_state, runs) == 8,
              "the PTX spells these out");

static const char ptx[] =
    ".version 6.3\n"
    ".target sm_50\n"
    ".address_size 64\n"

    ".visible .entry stamp_start(.param .u64 state_) {\n"
    "    .reg .u64 state, now;\n"
    "    mov.u64 now, %globaltimer;\n"
    "    ld.param.u64 state, [state_];\n"
    "    st.global.u64 [state], now;\n"
    "}\n"

    ".visible .entry stamp_end(.param .u64 state_, .param .u64 ring_) {\n"
    "    .reg .u64 state, slot, start, now, runs, index;\n"
    "    mov.u64 now, %globaltimer;\n"
    "    ld.param.u64 state, [state_];\n"
    "    ld.param.u64 slot, [ring_];\n"
    "    ld.global.v2.u64 {start, runs}, [state];\n"
    "    membar.sys;\n"
    "    and.b64 index, runs, 63;\n"
    "    mad.lo.u64 slot, index, 16, slot;\n"
    "    or.b64 start, start, 1;\n"
    "    or.b64 now, now, 1;\n"
    "    st.volatile.global.v2.u64 [slot], {start, now};\n"
    "    add.u64 runs, runs, 1;\n"
    "    st.global.u64 [state + 8], runs;\n"
    "}\n"

    /* Each block spins for 10 us, so that the other blocks must spread over every SM. */
    ".visible .entry mark_sms(.param .u64 marks_) {\n"
    "    .reg .u64 mark, sm, start, waited;\n"
    "    .reg .u32 id;\n"
    "    .reg .pred known, early;\n"
    "    ld.param.u64 mark, [marks_];\n"
    "    mov.u32 id, %smid;\n"
    "    cvt.u64.u32 sm, id;\n"
    "    add.u64 mark, mark, sm;\n"
    "    setp.lt.u32 known, id, 1024;\n"
    "    @known st.global.u8 [mark], 1;\n"
    "    mov.u64 start, %globaltimer;\n"
    "stay:\n"
    "    mov.u64 waited, %globaltimer;\n"
    "    sub.u64 waited, waited, start;\n"
    "    setp.lt.u64 early, waited, 10000;\n"
    "    @early bra stay;\n"
    "}\n"

    ".visible .entry copy(.param .u64 to_, .param .u64 from_, .param .u64 bytes_) {\n"
    "    .reg .u64 to, from, bytes, i, thread;\n"
    "    .reg .u32 block, width, lane, byte;\n"
    "    .reg .pred past;\n"
    "    ld.param.u64 to, [to_];\n"
    "    ld.param.u64 from, [from_];\n"
    "    ld.param.u64 bytes, [bytes_];\n"
    "    mov.u32 block, %ctaid.x;\n"
    "    mov.u32 width, %ntid.x;\n"
    "    mov.u32 lane, %tid.x;\n"
    "    cvt.u64.u32 thread, lane;\n"
    "    mad.wide.u32 i, block, width, thread;\n"
    "    setp.ge.u64 past, i, bytes;\n"
    "    @past ret;\n"
    "    add.u64 from, from, i;\n"
    "    add.u64 to, to, i;\n"
    "    ld.global.u8 byte, [from];\n"
    "    st.global.u8 [to], byte;\n"
    "}\n";

enum {
    WIDEST_BLOCK = 1024,
};

static CUfunction stamp_start, stamp_end, mark_sms, copy;

int cuda_helpers_load(struct reason *why)
{
    CUmodule module;
    int r = cuda_compile(ptx, &module, why);

    if (r == 0)
        r = cuda_call(why, cuModuleGetFunction, &stamp_start, module, "stamp_start");
    if (r == 0)
        r = cuda_call(why, cuModuleGetFunction, &stamp_end, module, "stamp_end");
    if (r == 0)
        r = cuda_call(why, cuModuleGetFunction, &mark_sms, module, "mark_sms");
    if (r == 0)
        r = cuda_call(why, cuModuleGetFunction, &copy, module, "copy");
    return r;
}

static int launch(CUstream stream, CUfunction function, unsigned blocks, unsigned threads,
                  void **arguments, struct reason *why)
{
    return cuda_call(why, cuLaunchKernel, function, blocks, 1, 1, threads, 1, 1, 0, stream,
                     arguments, NULL);
}

int cuda_stamp_start(CUstream stream, CUdeviceptr state, struct reason *why)
{
    return launch(stream, stamp_start, 1, 1, (void *[]){ &state }, why);
}

int cuda_stamp_end(CUstream stream, CUdeviceptr state, CUdeviceptr ring, struct reason *why)
{
    return launch(stream, stamp_end, 1, 1, (void *[]){ &state, &ring }, why);
}

int cuda_mark_sms(CUstream stream, CUdeviceptr marks, unsigned sm_count, struct reason *why)
{
    /* An SM holds at most two such blocks. */
    return launch(stream, mark_sms, 4 * sm_count, WIDEST_BLOCK, (void *[]){ &marks }, why);
}

int cuda_copy_by_kernel(CUstream stream, CUdeviceptr to, CUdeviceptr from, uint64_t bytes,
                        struct reason *why)
{
    return launch(stream, copy, (unsigned)divide_up(bytes, WIDEST_BLOCK), WIDEST_BLOCK,
                  (void *[]){ &to, &from, &bytes }, why);
}
