# shellcheck shell=bash
# The bugs that evidence/seeded-bugs plants. Each gives a name, a file, the right code and the wrong code.

# Roots
bug thread-locals-skipped src/roots/mod.rs '⟦visit(fixed.clone())⟧;' '()'
bug high-keys-skipped src/roots/mod.rs '⟦handle.for_each_key_block(&mut *visit)⟧;' '()'
bug registers-skipped src/roots/stacks.rs 'context, ⟦context.registers.clone()⟧, visit' '0..0'
bug local-fiber-unnoticed src/roots/stacks.rs '!⟦self.holds_a_fiber(pointer - context.red_zone..own.end, &mut scan.prober)⟧' 'false'
bug strangers-not-stopped src/threads/world.rs '⟦world.workspace.stop_unregistered()⟧?;' 'Ok::<(), Postponed>(())'
bug young-uncollectables-missed src/collect/marking.rs '⟦locked.heap().pages.sets.contains(Set::Young, first)⟧' 'false'

# Allocation and sweeping
bug size-class-off-by-one src/heap/class.rs '(size + ⟦rounding.0⟧)' 'GRANULE - 1'
bug reserved-object-not-cleared src/alloc/refill.rs 'zeroed && ⟦!is_zero⟧' 'false'
bug freed-slot-not-cleared src/threads/cache/list.rs 'if ⟦shape & Page::CLEARED != 0⟧' 'false'
bug claim-from-unswept-span src/heap/claim.rs 'if ⟦!self.pages.sets.contains(Set::Unswept, span.first_page())⟧' 'true'
bug stale-links-in-new-spans src/threads/cache/supply.rs '⟦claim.for_each(|slot| (slot as *mut usize).write(0))⟧' '()'
bug cold-objects-not-cleared src/heap/large.rs '⟦arch::clear_uncached(self.0)⟧' '()'
bug blacklist-ignored src/heap/sweep.rs '⟦self.pages.blacklist(page)⟧;' '()'

# Marking
bug overflow-forgotten src/mark/mod.rs 'while ⟦core::mem::take(&mut self.leader.report.overflowed)⟧' 'false'
bug large-tail-unscanned src/mark/special.rs 'offsets(⟦slot⟧));' 'slot.start..slot.end / 4096 * 4096'
bug middle-of-copy-skipped src/mark/batch.rs 'last.min(⟦2 * GRANULE⟧)' 'GRANULE'
bug slice-drops-its-batch src/mark/wide.rs 'for &entry in ⟦ready.entries()⟧ {' '&ready.entries()[..0]'
bug queue-dropped src/mark/narrow.rs 'for object in ⟦queue.waiting()⟧ {' '&queue.waiting()[..0]'
bug spine-cells-dropped src/mark/spine.rs '⟦self.push(like.with_offset(next - window.base))⟧;' '()'
bug listed-words-dropped src/mark/wide.rs '⟦filter::keep_listed(window, start..start + entry.bytes(), end)⟧;' 'end'
bug root-tail-unscanned src/mark/marker.rs '⟦self.range(middle.end - OVERLAP..range.end, reach)⟧;' '()'
bug straddling-element-skipped src/heap/layout.rs 'else { ⟦address - (address - array) % stride⟧ }' 'array + (address - array).next_multiple_of(stride)'

# Write tracking
bug dirty-pages-ignored src/collect/writes/mod.rs '⟦visit(heap, part)⟧;' '()'
bug last-dirty-page-lost src/collect/writes/mod.rs 'tracker.for_each_written(⟦asked⟧,' 'asked.start..asked.end - memory::system_page()'
bug dirty-pages-past-64-lost src/sys/linux/pagemap.rs 'start = ⟦request.walk_end⟧;' 'range.end as u64'
bug fork-unnoticed src/sys/linux/write_tracker/mod.rs '!⟦self.birthmark.was_wiped()⟧' 'false'
bug mark-procedures-not-rerun src/collect/marking.rs 'if ⟦self.has_old_marks⟧ && matches!' 'false'

# Errands, the background thread and the lock's bias
bug errand-result-ignored src/collect/writes/watching.rs '⟦self.visit_written(heap, range, &mut visit)⟧;' '()'
bug pause-ignores-errand src/collect/writes/mod.rs '⟦heap.pages.sets.remove(Set::Watched, SPACE.pages_of(range))⟧;' '()'
bug failed-errand-trusted src/collect/writes/errand.rs '(None, _) => ⟦Progress::Failed⟧,' 'Progress::Idle'
bug fork-during-errand src/collect/fork.rs '⟦Errand::await_end(locked)⟧;' '()'
bug stop-during-errand src/collect/background.rs '⟦Errand::await_end(self)⟧;' '()'
bug leaving-thread-forgotten src/collect/background.rs 'was_present || ⟦ENDED.load(Relaxed) != 0⟧' 'false'
bug bias-ended-under-owner src/bias.rs 'if ⟦is_inside⟧ ||' 'false'

# The write barrier
bug last-card-left-clean src/heap/cards/mod.rs 'if ⟦index == last⟧ {' 'index + 1 >= last'
bug last-run-of-cards-lost src/heap/cards/mod.rs '⟦visit(run)⟧;' '()'
bug moves-not-recorded src/heap/cards/mod.rs '⟦wrote(part.start, part.len())⟧;' '()'
bug change-covers-one-card src/heap/cards/mod.rs 'wrote(object.start, ⟦object.size()⟧)' '1'
bug uncollectables-need-barrier src/collect/writes/mod.rs 'if ⟦!span.bin().kind().traits().collected⟧' 'false'
bug earlier-writes-forgotten src/collect/writes/mod.rs $'heap.spans() {\n                ⟦cards::dirty_span(span)⟧;' '()'
bug cached-slots-not-forgiven src/collect/marking.rs 'if ⟦cards::forgives_initialisation()⟧' 'false'
bug realloc-skips-barrier src/alloc/transfer.rs '⟦cards::wrote(to.addr().get(), left)⟧;' '()'

# Races
bug other-caches-not-marked src/collect/marking.rs '⟦cache.for_each_slot(|slot| slot.mark(epoch))⟧;' '()'
bug pending-claim-not-marked src/threads/cache/mod.rs '⟦visit(slot)⟧;' '_ = slot'
bug reserve-taken-in-use src/threads/cache/mod.rs 'if ⟦self.at_reserve.load(Acquire)⟧' 'false'
bug list-taken-in-use src/threads/cache/reclaim.rs 'head == 0 || ⟦list.walk(head, bin) != Some(length)⟧' 'false'
bug writes-between-slices-lost src/collect/slices.rs '⟦marking::clean_pages(locked, pages.clone())⟧;' '()'
bug slices-skip-uncollectables src/collect/marking.rs '.filter(|span| ⟦!span.bin().kind().traits().collected⟧)' 'false'
bug background-work-dropped src/mark/background.rs '⟦leader.push(marker.stack.pop().expect("half of the entries are left"))⟧;' '_ = marker.stack.pop()'
bug shared-work-dropped src/mark/worklist.rs 'contents.entries[⟦rest⟧..]' 'len.min(rest + 1)'

# Ephemerons and tags
bug ephemeron-values-not-marked src/collect/ephemerons.rs '⟦tracer.visit(self.value)⟧;' 'tracer.visit(0)'
bug ephemeron-keeps-its-key src/collect/ephemerons.rs '[self.object, ⟦self.key⟧]' '0'
bug ephemeron-key-reused src/collect/ephemerons.rs '⟦Object::set_flag_at(entry.key, Page::LINKED)⟧;' '()'
bug old-ephemerons-not-traced src/collect/marking.rs '⟦locked.weak_links().ephemerons.unsettle()⟧;' '()'
bug pointer-mask-ignored src/collect/tags.rs '⟦SPACE.narrow_mask(mask)⟧;' '()'

# Finalizers and weak references
bug due-objects-not-kept src/collect/finalizers/queue.rs '                tracer.visit(⟦object⟧);' '0'
bug tray-not-traced src/collect/finalizers/queue.rs '.filter(|record| ⟦record.object() != 0⟧)' 'record.object() == 1'
bug freed-object-stays-in-tray src/collect/finalizers/queue.rs '⟦record.withdraw()⟧;' '_ = record'
bug posted-finalizer-overlooked src/collect/finalizers/registration.rs 'self.with_closed(⟦self.open.map(|buffers| buffers.inbox_of(object))⟧, change)' 'None'
bug second-finalizer-posted src/collect/finalizers/sharing.rs '⟦!granule_bits::contains(object.start)⟧ &&' 'true'
bug referents-not-traced src/collect/finalizers/ordering.rs '⟦markers.trace_only(found)⟧' 'true'
bug finalizer-data-not-kept src/collect/finalizers/registration.rs 'self.has_data |= ⟦finalizer.data != 0⟧ &&' 'false'
bug old-links-never-cleared src/collect/marking.rs '⟦locked.weak_links().short.unsettle()⟧;' '()'
