/* What the model test needs of an interface to the collector. native.h and libgc.h each define all of it. */
#include "../tracking.h"

#ifndef ON_MALLOC
#define ON_MALLOC 0
#endif

/* In objects that are DESCRIBED by a layout or TRACED by a function, only the even words are pointers. */
enum kind { SCANNED, ALIGNED, UNCOLLECTABLE, POINTER_FREE, DESCRIBED, TRACED };
enum finalizer { NO_FINALIZER, ORDERED, UNORDERED };

/* The source of a step's choices. Only the thread that takes the step may roll. */
static uint64_t dice;
static size_t roll(size_t bound) { return next_random(&dice) % bound; }

static void start_collector(void);
/* Drops what the interface itself keeps in the heap, before the live bytes are counted. */
static void drop_own_objects(void);
static void collect(void);
static void set_collection_enabled(bool enabled);

/* Rolls the dice to choose among the calls that make this kind. */
static void *allocate(enum kind kind, size_t size, size_t alignment);
/* A SCANNED or POINTER_FREE object, without a roll of the dice. */
static void *allocate_plainly(enum kind kind, size_t size);
static bool is_zeroed(enum kind kind);
static bool can_resize(enum kind kind, size_t size);
static void *resize(enum kind kind, void *object, size_t size);
static void release(enum kind kind, void *object);
/* The write barrier, for a word that has just been given this value. With BARRIER set, the collector relies on it. */
static void wrote(const volatile void *word, const void *value);
static void *base_of(void *pointer);
static size_t size_of(void *object);
static size_t slot_bytes_of(void *object);

static void attach_finalizer(void *object, enum finalizer order, void (*finalize)(void *, void *), void *data);
static void run_finalizers(void);
static bool may_run_finalizers(void);
static bool can_be_weak_target(enum kind kind);
static void *new_weak(char *object, size_t offset);
static char *read_weak(void *weak);
/* The bytes that a weak reference keeps alive beside itself. */
static size_t bytes_kept_by(void *weak);

static void set_root_range(void *start, void *end, bool is_root);
static void set_fiber_stack(void *start, void *end, bool is_declared);
static pthread_t start_mutator(void *(*body)(void *), void *argument);
static void join_mutator(pthread_t thread);
