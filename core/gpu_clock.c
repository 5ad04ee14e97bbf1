#include "core/gpu_clock.h"

#include "base/util.h"

struct span gpu_clock_convert(struct gpu_clock *clock, struct span device, struct span bounds)
{
    int64_t least = bounds.start_ns - device.start_ns, most = bounds.end_ns - device.end_ns;

    clock->offset_ns = clock->known ? CLAMP(clock->offset_ns, least, most) : most;
    clock->known = true;
    return (struct span){
        .start_ns = MAX(device.start_ns + clock->offset_ns, bounds.start_ns),
        .end_ns = MAX(device.end_ns + clock->offset_ns, bounds.start_ns),
    };
}
