/* Keeps about 64 MiB live while sizes and threads shift, and prints the resident size: soak SECONDS [INTERVAL].
 *
 * A line comes every INTERVAL seconds, or else every minute. It uses libgc, or malloc with -DUSE_MALLOC. */
#include "memory/common.h"

#include <time.h>

enum { MOST_THREADS = 16, SHARDS = 64, SLOTS = 8192, PHASES_PER_SECOND = 8 };
#define SHARD_BYTES MIB

/* The live blocks. In each phase one thread has a shard, so most blocks are dropped by another than made them. */
static struct shard { void *volatile blocks[SLOTS]; uint32_t sizes[SLOTS]; size_t bytes, oldest, count; } shards[SHARDS];
static size_t phase, threads, usual_size;

static void add_block(struct shard *shard, uint64_t *random) {
    size_t size = usual_size + random_below(random, usual_size);
    while (shard->count == SLOTS || shard->bytes + size > SHARD_BYTES) {
        replace(&shard->blocks[shard->oldest], 0);
        shard->bytes -= shard->sizes[shard->oldest];
        shard->oldest = (shard->oldest + 1) % SLOTS;
        shard->count--;
    }
    size_t slot = (shard->oldest + shard->count++) % SLOTS;
    shard->blocks[slot] = random_below(random, 2) ? new_object(size) : new_data(size);
    shard->sizes[slot] = size;
    shard->bytes += size;
}

/* Replaces a random part of each shard, so that blocks of many phases live side by side. */
static void *work(void *index) {
    uint64_t random = phase * MOST_THREADS + (size_t)index;
    for (size_t shard = (size_t)index; shard < SHARDS; shard += threads)
        for (size_t left = random_below(&random, SHARD_BYTES / usual_size / 2); left > 0; left--) {
            add_block(&shards[shard], &random);
            make_garbage(2 * usual_size, usual_size);
        }
    return 0;
}

static void run_phase(uint64_t *random) {
    pthread_t workers[MOST_THREADS];
    phase++;
    threads = 1 + random_below(random, MOST_THREADS);
    usual_size = (size_t)16 << random_below(random, 15);
    for (size_t i = 0; i < threads; i++) workers[i] = start_thread(work, i);
    for (size_t i = 0; i < threads; i++) CHECK(pthread_join(workers[i], 0) == 0);
}

/* Phases keep to a schedule, so that every interval has as many whatever else the machine does. */
static void await_next_phase(struct timespec began) {
    long nanoseconds = began.tv_nsec + phase % PHASES_PER_SECOND * (1000000000 / PHASES_PER_SECOND);
    struct timespec due = {began.tv_sec + phase / PHASES_PER_SECOND + nanoseconds / 1000000000, nanoseconds % 1000000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, 0) != 0) continue;
}

int main(int argc, char **argv) {
    long seconds = argc > 1 ? atol(argv[1]) : 0, interval = argc > 2 ? atol(argv[2]) : 60;
    if (seconds < 1 || interval < 1) {
        fprintf(stderr, "usage: %s SECONDS [INTERVAL], both positive whole numbers\n", argv[0]);
        return 2;
    }
    START();
    uint64_t random = 1;
    struct timespec began;
    clock_gettime(CLOCK_MONOTONIC, &began);
    for (long due = 0; due < seconds;) {
        due = due + interval < seconds ? due + interval : seconds;
        long sum = 0, most = 0, samples = 0;
        do {
            await_next_phase(began);
            run_phase(&random);
            long resident = status_kb("VmRSS:");
            sum += resident;
            samples++;
            if (resident > most) most = resident;
        } while (phase < (size_t)due * PHASES_PER_SECOND);
        printf("%5ld s: resident %ld MB on average and %ld at most, in %ld phases\n", due, sum / samples / 1024, most / 1024, samples);
        fflush(stdout);
    }
}
