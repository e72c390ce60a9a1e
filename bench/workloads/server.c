/* A server with a pool of workers. One thread makes requests; the workers, who
 * mostly sleep, answer them and update sessions. Stresses: objects that cross
 * threads, and stopping many more threads than there are cores. */
#include "common.h"

enum { WORKERS = 24, SESSIONS = 4000, HISTORY = 4, BATCH = 256, BACKLOG = 4 };

struct header {
    struct header *next;
    char *name, *value;
};

struct request {
    struct request *next;
    struct header *headers;
    uint32_t session, body_bytes;
};

struct session {
    struct header *history[HISTORY];
    uint64_t visits;
};

struct worker {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct request *batches[BACKLOG]; /* a null batch ends the worker */
    long added, taken;
    uint64_t sum;
};

static char *text(uint32_t length, int letter)
{
    char *bytes = memset(alloc_atomic(length + 1), 'a' + letter % 26, length);
    bytes[length] = '\0';
    return bytes;
}

static struct header *header(struct header *next, char *name, char *value)
{
    struct header *h = alloc(sizeof *h);
    *h = (struct header){ next, name, value };
    return h;
}

static struct request *read_request(struct request *next, uint64_t *rng)
{
    struct request *r = alloc(sizeof *r);
    *r = (struct request){ next, NULL, random_below(rng, SESSIONS), 64u << random_below(rng, 7) };
    for (uint32_t i = 3 + random_below(rng, 6); i > 0; i--)
        r->headers = header(r->headers, text(4 + i, i), text(1 + random_below(rng, 60), r->session));
    return r;
}

static uint64_t answer(const struct request *r, struct session **sessions)
{
    if (!sessions[r->session] || sessions[r->session]->visits == 3 * HISTORY)
        sessions[r->session] = alloc(sizeof **sessions);
    struct session *s = sessions[r->session];
    struct header *reply = NULL, **slot = &s->history[s->visits++ % HISTORY];
    for (const struct header *h = r->headers; h; h = h->next)
        reply = header(reply, h->name, text(strlen(h->value) + 8, h->value[0]));
    const char *body = text(r->body_bytes, s->visits);
    uint64_t digest = body[r->body_bytes - 1] + reply->value[0] + (*slot ? strlen((*slot)->value) : 0);
    *slot = header(NULL, reply->name, r->headers->value);
    return digest;
}

static struct request *take(struct worker *w)
{
    pthread_mutex_lock(&w->lock);
    while (w->taken == w->added)
        pthread_cond_wait(&w->changed, &w->lock);
    struct request *batch = w->batches[w->taken % BACKLOG];
    w->batches[w->taken++ % BACKLOG] = NULL;
    pthread_mutex_unlock(&w->lock);
    pthread_cond_signal(&w->changed);
    return batch;
}

static void give(struct worker *w, struct request *batch)
{
    pthread_mutex_lock(&w->lock);
    while (w->added - w->taken == BACKLOG)
        pthread_cond_wait(&w->changed, &w->lock);
    w->batches[w->added++ % BACKLOG] = batch;
    pthread_mutex_unlock(&w->lock);
    pthread_cond_signal(&w->changed);
}

static void *work(void *argument)
{
    struct worker *w = argument;
    struct session **sessions = alloc(SESSIONS * sizeof *sessions);
    for (struct request *batch; (batch = take(w));)
        for (; batch; batch = batch->next)
            w->sum = mix(w->sum, answer(batch, sessions));
    return NULL;
}

int main(int argc, char **argv)
{
    static struct worker workers[WORKERS];
    long batches = 900 * start(argc, argv, 1);
    uint64_t rng = 14, sum = 0;

    for (struct worker *w = workers; w < workers + WORKERS; w++)
        if (pthread_mutex_init(&w->lock, NULL) || pthread_cond_init(&w->changed, NULL) ||
            pthread_create(&w->thread, NULL, work, w))
            fail("cannot start a worker");
    for (long i = 0; i < batches; i++) {
        struct request *batch = NULL;
        for (int n = 0; n < BATCH; n++)
            batch = read_request(batch, &rng);
        give(&workers[random_below(&rng, WORKERS)], batch);
    }
    for (struct worker *w = workers; w < workers + WORKERS; w++) {
        give(w, NULL);
        pthread_join(w->thread, NULL);
        sum = mix(sum, w->sum);
    }
    return finish("server", sum);
}
