#include "core/gpu_clock.h"

#include "base/util.h"

#define MILLION 1000000

struct span gpu_clock_convert(struct gpu_clock *clock, struct span device, struct span bounds)
{
    int64_t least = bounds.start_ns - device.start_ns, most = bounds.end_ns - device.end_ns;

    if (clock->known) {
        int64_t elapsed_ns = MAX(device.end_ns - clock->latest_ns, 0);

        clock->offset_ns += elapsed_ns / (MILLION / GPU_CLOCK_CREEP_PPM);
        clock->offset_ns = CLAMP(clock->offset_ns, least, most);
        clock->latest_ns += elapsed_ns;
    } else {
        *clock = (struct gpu_clock){ most, device.end_ns, true };
    }
    return (struct span){
        .start_ns = MAX(device.start_ns + clock->offset_ns, bounds.start_ns),
        .end_ns = MAX(device.end_ns + clock->offset_ns, bounds.start_ns),
    };
}
