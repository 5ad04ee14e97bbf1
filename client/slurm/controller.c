#include "client/slurm/controller.h"

#include <slurm/slurm.h>
#include <stdio.h>

#include "client/slurm/gres.h"

/* A job's resources are listed for each of its nodes, in the order of its list of nodes. */
static const char *resources_on_node(const slurm_job_info_t *job, const char *node)
{
    /* The type is a pointer up to Slurm 23.02, and a struct after that. */
    void *nodes = slurm_hostlist_create(job->nodes);
    int place = slurm_hostlist_find(nodes, node);

    slurm_hostlist_destroy(nodes);
    return place >= 0 && (uint32_t)place < job->gres_detail_cnt ? job->gres_detail_str[place]
                                                                : NULL;
}

/* The first job of an array has the array's id, so the answer may list other jobs too. */
static int ask_about_job(uint32_t id, const char *node, struct slurm_facts *facts,
                         struct reason *why)
{
    const slurm_job_info_t *job = NULL;
    job_info_msg_t *answer;

    if (slurm_load_job(&answer, id, SHOW_ALL | SHOW_DETAIL) != SLURM_SUCCESS)
        return fail(why, -EIO, "cannot ask about job %u: %s", id, slurm_strerror(errno));
    for (uint32_t i = 0; i < answer->record_count; i++)
        if (answer->job_array[i].job_id == id)
            job = &answer->job_array[i];
    if (job) {
        facts->uid = job->user_id;
        facts->shards = gres_count_shards(resources_on_node(job, node));
        snprintf(facts->qos, sizeof(facts->qos), "%s", job->qos ? job->qos : "");
        snprintf(facts->partition, sizeof(facts->partition), "%s",
                 job->partition ? job->partition : "");
    }
    slurm_free_job_info_msg(answer);
    return job ? 0 : fail(why, -ENOENT, "the controller does not list job %u", id);
}

static int ask_about_node(const char *node, struct slurm_facts *facts, struct reason *why)
{
    node_info_msg_t *answer;

    if (slurm_load_node_single(&answer, (char *)node, SHOW_ALL) != SLURM_SUCCESS)
        return fail(why, -EIO, "cannot ask about node %s: %s", node, slurm_strerror(errno));
    if (answer->record_count)
        facts->node_shards = gres_count_shards(answer->node_array[0].gres);
    slurm_free_node_info_msg(answer);
    return 0;
}

int controller_describe_job(uint32_t job, const char *node, struct slurm_facts *facts,
                            struct reason *why)
{
    int r;

    *facts = (struct slurm_facts){ 0 };
    r = ask_about_job(job, node, facts, why);
    return r == 0 && facts->shards ? ask_about_node(node, facts, why) : r;
}
