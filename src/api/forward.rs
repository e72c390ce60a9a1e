//! The standard traits that a pointer takes from its target, as `Arc` does.

macro_rules! forward_traits {
    ($pointer:ident) => {
        const _: () = {
            use core::cmp::Ordering;
            use core::error::Error;
            use core::fmt::{self, Formatter};
            use core::hash::{Hash, Hasher};

            impl<T: ?Sized + fmt::Debug> fmt::Debug for $pointer<T> {
                fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
                    T::fmt(self, out)
                }
            }

            impl<T: ?Sized + fmt::Display> fmt::Display for $pointer<T> {
                fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
                    T::fmt(self, out)
                }
            }

            impl<T: ?Sized> fmt::Pointer for $pointer<T> {
                fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
                    fmt::Pointer::fmt(&&**self, out)
                }
            }

            impl<T: ?Sized + Error> Error for $pointer<T> {
                fn source(&self) -> Option<&(dyn Error + 'static)> {
                    T::source(self)
                }
            }

            impl<T: ?Sized + PartialEq> PartialEq for $pointer<T> {
                fn eq(&self, other: &Self) -> bool {
                    T::eq(self, other)
                }
            }

            impl<T: ?Sized + Eq> Eq for $pointer<T> {}

            impl<T: ?Sized + PartialOrd> PartialOrd for $pointer<T> {
                fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                    T::partial_cmp(self, other)
                }
            }

            impl<T: ?Sized + Ord> Ord for $pointer<T> {
                fn cmp(&self, other: &Self) -> Ordering {
                    T::cmp(self, other)
                }
            }

            impl<T: ?Sized + Hash> Hash for $pointer<T> {
                fn hash<H: Hasher>(&self, hasher: &mut H) {
                    T::hash(self, hasher);
                }
            }
        };
    };
}

pub(super) use forward_traits;
