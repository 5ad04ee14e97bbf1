/* Chooses the next piece of a job. Only the launcher calls these functions. */
#pragma once

#include "core/pacing/launcher.h"

/* Which kind of stream the job's next step goes to. */
enum stream_use piece_stream_use(const struct paced_job *job);

/* The whole job as a graph if the grant allows that, or else as much of the next step as fits. */
struct piece piece_next(struct paced_job *job, struct paced_stream *stream);

/* Moves the job's position past a piece that has been submitted. */
void piece_consume(struct paced_job *job, const struct piece *piece);
