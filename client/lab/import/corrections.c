#include "client/lab/import/corrections.h"

#include <stdlib.h>

#include "base/units.h"

#define LAG_MAX_NS SEC /* no program waits this long for every one of its launches */

void correct_duration(const struct timeline *timeline, struct activity *activity,
                      const struct activity *next)
{
    int64_t room_ns = next->start_ns - activity->start_ns;

    if (next->stream != activity->stream || timeline->streams_share_queues || room_ns == 0 ||
        activity->start_is_guessed || next->start_is_guessed ||
        next->launch_ns == activity->launch_ns ||
        activity->duration_ns - TIMES_AGREE_NS - timeline->resolution_ns <= room_ns)
        return;
    activity->duration_ns = room_ns;
    import_omit(timeline->conversion, 1,
                "ends of activities that ran far past the next start on their stream");
}

int64_t corrected_longest_ns(const struct profiled_stream *stream)
{
    return MIN(stream->longest_ns,
               MAX(stream->last_start_ns - stream->first_start_ns, stream->last_duration_ns));
}

int64_t correct_clocks(const struct timeline *timeline)
{
    bool launched = timeline->least_lag_ns <= timeline->most_lag_ns;
    bool ahead =
        timeline->has_completions ? timeline->completes_early : timeline->least_lag_ns > LAG_MAX_NS;

    if (launched && (ahead || timeline->most_lag_ns < -TIMES_AGREE_NS))
        import_add_note(timeline->conversion,
                        "The host's clock and the device's differ by about %s, so launches were "
                        "moved to the device's clock.",
                        format_duration(llabs(timeline->least_lag_ns)).text);
    return launched && ahead ? MAX(timeline->least_lag_ns, 0) : 0;
}
