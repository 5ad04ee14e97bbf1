#include "proto/slurm_facts.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/attribute.h"
#include "base/output_file.h"

#define PATH_FORMAT SLURM_JOBS_FOLDER "/%u"

enum {
    PATH_BYTES = sizeof(SLURM_JOBS_FOLDER "/4294967295"),
};

/* The modes are set outright, because the daemon's user must read the file under any umask. */
int slurm_facts_save(uint32_t job, const struct slurm_facts *facts, struct reason *why)
{
    struct output_file file;
    char path[PATH_BYTES];
    int r;

    if ((mkdir(SLURM_JOBS_FOLDER, 0711) < 0 && errno != EEXIST) ||
        chmod(SLURM_JOBS_FOLDER, 0711) < 0)
        return fail_errno(why, "cannot make " SLURM_JOBS_FOLDER);
    snprintf(path, sizeof(path), PATH_FORMAT, job);
    r = output_file_open(&file, path, why);
    if (r < 0)
        return r;
    if (fchmod(fileno(file.stream), 0644) < 0) {
        r = fail_errno(why, "cannot set the mode of %s", path);
        output_file_discard(&file);
        return r;
    }
    fprintf(file.stream, "uid %u\nshards %u\nnode_shards %u\nqos %s\npartition %s\n", facts->uid,
            facts->shards, facts->node_shards, facts->qos, facts->partition);
    return output_file_commit(&file, why);
}

void slurm_facts_remove(uint32_t job)
{
    char path[PATH_BYTES];

    snprintf(path, sizeof(path), PATH_FORMAT, job);
    unlink(path);
}

static void copy_value(char *copy, size_t size, const char *text, const char *start)
{
    const char *value = attribute_find(text, start);

    if (!value)
        value = "";
    snprintf(copy, size, "%.*s", (int)strcspn(value, "\n"), value);
}

bool slurm_facts_load(uint32_t job, struct slurm_facts *facts)
{
    char text[1024];

    if (!*attribute_read(text, sizeof(text), PATH_FORMAT, job))
        return false;
    facts->uid = (uid_t)attribute_number(text, "uid");
    facts->shards = (uint32_t)attribute_number(text, "shards");
    facts->node_shards = (uint32_t)attribute_number(text, "node_shards");
    copy_value(facts->qos, sizeof(facts->qos), text, "qos ");
    copy_value(facts->partition, sizeof(facts->partition), text, "partition ");
    return true;
}
