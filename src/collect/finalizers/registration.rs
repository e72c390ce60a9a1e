//! Setting, finding and cancelling one object's finalizer under the lock, beside the threads that post theirs.

use super::record::Words;
use super::sharing::{Buffers, MOST_POSTED, SharedInbox, Turns};
use super::{Due, Finalizer, Finalizers, Order};
use crate::heap::Object;
use crate::heap::space::{Page, SPACE};
use crate::sys::memory::OutOfMemory;

impl Finalizers {
    /// Sets or removes an object's finalizer. Returns the one that it had.
    ///
    /// # Safety
    /// It must be sound to call the function, on any thread, with the object and the data.
    #[inline(always)]
    pub unsafe fn set(
        &mut self,
        object: Object,
        finalizer: Option<Finalizer>,
    ) -> Result<Option<Finalizer>, OutOfMemory> {
        self.with_inbox_closed(
            object.start,
            #[inline(always)]
            |this| {
                let Some(finalizer) = finalizer else { return Ok(this.table.remove(object.start)) };
                object.set_flag(Page::FINALIZABLE);
                this.insert(Due { object: object.start, finalizer })
            },
        )
    }

    /// An object's finalizer, even if that is due already.
    pub fn find(&mut self, object: usize) -> Option<Finalizer> {
        self.with_inbox_closed(object, |this| this.table.get(object)).or_else(|| self.queue.find(object))
    }

    /// Cancels an object's finalizer, even if that is due already.
    pub fn withdraw(&mut self, object: usize) {
        self.with_inbox_closed(object, |this| this.table.remove(object));
        self.queue.withdraw(object);
    }

    /// How many objects have got a finalizer since the last call, not counting those in the inboxes.
    #[inline(always)]
    pub fn take_count(&mut self) -> usize {
        core::mem::take(&mut self.unreported)
    }

    /// Whether threads may be posting finalizers.
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.open.is_some()
    }

    #[inline(always)]
    fn insert(&mut self, Due { object, finalizer }: Due) -> Result<Option<Finalizer>, OutOfMemory> {
        self.has_data |= finalizer.data != 0 && Object::page_at(SPACE.untag(finalizer.data)).is_some();
        self.has_last |= finalizer.order == Order::Last;
        let old = self.table.insert(object, finalizer)?;
        self.unreported += usize::from(old.is_none());
        Ok(old)
    }

    /// Runs `change`, which may add one entry, while the table alone knows of the object's finalizer.
    #[inline(always)]
    fn with_inbox_closed<R>(&mut self, object: usize, change: impl FnOnce(&mut Self) -> R) -> R {
        self.with_closed(self.open.map(|buffers| buffers.inbox_of(object)), change)
    }

    /// Runs `change` between closing the inbox, if there is one, and opening it again.
    #[inline(always)]
    fn with_closed<R>(&mut self, inbox: Option<&SharedInbox>, change: impl FnOnce(&mut Self) -> R) -> R {
        if let Some(inbox) = inbox {
            self.close(inbox);
        }
        let result = change(self);
        if let Some(inbox) = inbox.filter(|_| self.open.is_some()) {
            inbox.open();
        }
        result
    }

    /// Closes an inbox and files its finalizers. Then makes room in the table for all that the inboxes can hold and
    /// one more, or closes every inbox if there is no memory for that.
    #[inline(never)]
    fn close(&mut self, inbox: &SharedInbox) {
        inbox.close(|words| self.file(words));
        if self.table.prepare_for_posts(MOST_POSTED + 1).is_err() {
            self.close_inboxes();
        }
    }

    /// Moves a posted finalizer to the table.
    fn file(&mut self, words: Words) {
        // SAFETY: an inbox hands over the words of one finalizer.
        let old = self.insert(unsafe { Due::from_words(words) });
        assert!(matches!(old, Ok(None)), "a posted finalizer has room, and is its object's first");
    }

    /// Counts a registration under the lock, and opens the inboxes if threads contend for that.
    /// No stop may be under way.
    #[inline(always)]
    pub fn share_if_contended(&mut self) {
        self.turns.take();
        if self.turns.is_contended() && self.open.is_none() {
            self.open_inboxes();
        }
    }

    #[cold]
    fn open_inboxes(&mut self) {
        self.open = Buffers::get_or_map().filter(|_| self.table.prepare_for_posts(MOST_POSTED).is_ok());
        match self.open {
            Some(buffers) => {
                for inbox in &buffers.inboxes {
                    inbox.open();
                }
            }
            None => self.turns = Turns::NONE,
        }
    }

    /// Moves all posted finalizers to the table, and has threads take the lock for the next.
    pub fn close_inboxes(&mut self) {
        self.turns.fade();
        if let Some(buffers) = self.open.take() {
            for inbox in &buffers.inboxes {
                inbox.close(|words| self.file(words));
            }
        }
    }

    /// Moves all posted finalizers to the table, and lets posts go on.
    pub fn empty_inboxes(&mut self) {
        let Some(buffers) = self.open else { return };
        for inbox in buffers.inboxes.iter().filter(|inbox| !inbox.is_empty()) {
            self.with_closed(Some(inbox), |_| {});
        }
    }
}
