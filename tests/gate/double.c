/* The lock of libcuda's double, and the controls that double.h gives to tests. */
#include "tests/gate/double_state.h"

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
struct double_counts counts;
unsigned unblocks;

CUresult unlock(CUresult result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

static void lock_for_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_after_fork(void)
{
    unlock(0);
}

__attribute__((constructor)) static void survive_forks(void)
{
    pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork);
}

struct double_counts double_counts(void)
{
    struct double_counts copy;

    pthread_mutex_lock(&lock);
    copy = counts;
    unlock(0);
    return copy;
}

void double_forget_extremes(void)
{
    pthread_mutex_lock(&lock);
    counts.most_ahead_us = counts.largest_copy = 0;
    unlock(0);
}

void double_unblock(void)
{
    pthread_mutex_lock(&lock);
    unblocks++;
    unlock(0);
}
