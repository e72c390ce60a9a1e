/* A small library with the usual kinds of roots, for the case collect-libraries. */
void *plugin_table[64] = { plugin_table };
void *plugin_cache[64];
