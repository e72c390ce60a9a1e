/* Cases shaped like servers, for both interfaces. */
#include <semaphore.h>

#define SERVER_CASES CASE(idle_threads) CASE(request_pool) CASE(drifting_cache) CASE(session_rush) CASE(message_backlog)

static sem_t done;

/* Each thread must call `fall_idle`. One starts when the one before has, or all start at once. */
enum pace { IN_TURN, AT_ONCE };

static void run_threads(size_t count, void *(*body)(void *), enum pace pace) {
    CHECK(sem_init(&done, 0, 0) == 0);
    for (size_t started = 0, idle = 0; idle < count;) {
        if (started < count && (pace == AT_ONCE || started == idle)) start_thread(body, started++);
        else idle += sem_wait(&done) == 0;
    }
}

static __attribute__((noreturn)) void fall_idle(void) {
    sem_post(&done);
    for (;;) pause();
}

static void *serve_one_request(void *) {
    for (size_t size = 16; size <= 640; size += 16 + size / 8) {
        RELEASE(new_object(size));
        RELEASE(new_data(size));
    }
    fall_idle();
}

/* 500 threads each make 30 small objects, keep none, and wait. */
static void idle_threads(void) { run_threads(500, serve_one_request, IN_TURN); }

static void *serve_requests(void *index) {
    uint64_t random = (size_t)index;
    for (int request = 0; request < 500; request++) {
        void *volatile parts[100] = {0};
        for (size_t i = 0; i < COUNT(parts); i++) parts[i] = new_object(16 + random_below(&random, 400));
        replace(&parts[0], new_data(random_below(&random, 50) ? 8 * KIB : 2 * MIB));
        for (size_t i = 0; i < COUNT(parts); i++) replace(&parts[i], 0);
    }
    fall_idle();
}

/* 32 workers serve a burst of requests, of which one in 50 has a body of 2 MiB, and then wait. */
static void request_pool(void) { run_threads(32, serve_requests, AT_ONCE); }

/* A cache of 64 MiB evicts at random, while its values grow from about 100 bytes to about 6 KB. */
static void drifting_cache(void) {
    static void *volatile values[1 << 20];
    static uint32_t sizes[COUNT(values)];
    uint64_t random = 1;
    size_t held = 0;
    for (size_t usual = 64; usual <= 4 * KIB; usual *= 2)
        for (size_t added = 0; added < 128 * MIB;) {
            size_t key = random_below(&random, COUNT(values));
            held -= sizes[key];
            sizes[key] = held < 64 * MIB ? usual + random_below(&random, usual) : 0;
            replace(&values[key], sizes[key] ? new_data(sizes[key]) : 0);
            held += sizes[key];
            added += sizes[key];
        }
}

/* 100,000 sessions of three blocks each arrive at once. One in 50 stays. */
static void session_rush(void) {
    static void *volatile sessions[100000][3];
    uint64_t random = 2;
    for (size_t i = 0; i < COUNT(sessions); i++) {
        sessions[i][0] = new_object(200);
        sessions[i][1] = new_data(20 + random_below(&random, 100));
        sessions[i][2] = new_data(500 + random_below(&random, 2000));
    }
    for (size_t i = 0; i < COUNT(sessions); i++)
        for (size_t part = 0; i % 50 != 0 && part < 3; part++) replace(&sessions[i][part], 0);
}

static void *volatile backlog[200000];

static void *consume(void *) {
    for (size_t i = 0; i < COUNT(backlog); i++) replace(&backlog[i], 0);
    fall_idle();
}

/* Messages pile up to 120 MB, three times over. Each time another thread consumes them all. */
static void message_backlog(void) {
    uint64_t random = 3;
    for (int outage = 0; outage < 3; outage++) {
        for (size_t i = 0; i < COUNT(backlog); i++) backlog[i] = new_data(100 + random_below(&random, 1000));
        run_threads(1, consume, IN_TURN);
    }
}
