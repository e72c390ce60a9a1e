/* A library with static data, for roots.c. */
void *slots[64];
