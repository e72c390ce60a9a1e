/* Holds memory in each way that a profile tells apart. It uses libgc with -DCOLLECTED, and otherwise malloc. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef COLLECTED
#define GC_THREADS
#include <gc.h>
#define malloc GC_malloc
#define realloc GC_realloc
#define free GC_free
#endif

#define NOINLINE __attribute__((noipa))
enum { KB = 1000, MB = 1000 * KB };

struct visit { struct visit *next; char *token; };
struct visit *recent_visits;
char *dictionary[4000], *cursor, *left, *right, *journal;
static sem_t ready;

NOINLINE char *text(size_t size) { return memset(malloc(size), 'x', size); }
NOINLINE void load(void) { for (int i = 0; i < 4000; i++) dictionary[i] = text(KB); }
NOINLINE void spike(void) { free(text(50 * MB)); }
NOINLINE void search(void) { cursor = text(3 * MB) + MB; }
NOINLINE void share(void) { left = right = text(2 * MB); }
NOINLINE void append(void) { for (int i = 1; i <= 50; i++) journal = realloc(journal, (size_t)i * 100 * KB); }

NOINLINE struct visit *login(void) {
    struct visit *visit = malloc(sizeof *visit);
    visit->token = text(200);
    visit->next = recent_visits;
    return recent_visits = visit;
}

NOINLINE void wipe_stack(void) {
    char dead[64 * KB];
    explicit_bzero(dead, sizeof dead);
}

static void *work(void *unused) {
    pthread_setname_np(pthread_self(), "<b>worker</b>");
    char *volatile buffer = text(MB);
    sem_post(&ready);
    while (buffer) pause();
    return unused;
}

/* Each line of input is a number of visits to add. With an argument, it ends by that signal, or by _exit for 0. */
int main(int argc, char **argv) {
    pthread_t worker;
    sem_init(&ready, 0, 0);
    pthread_create(&worker, NULL, work, NULL);
    while (sem_wait(&ready) != 0) continue;
    load(), spike(), search(), share(), append(), wipe_stack();
    /* A copy on the stack must not take the list from the variable. */
    struct visit *volatile latest = NULL;
    for (int visits; scanf("%d", &visits) == 1;) {
        while (visits-- > 0) latest = login();
        puts("ok");
        fflush(stdout);
    }
    if (argc > 1 && raise(atoi(argv[1])) == 0) _exit(7);
    exit(latest == NULL);
}
