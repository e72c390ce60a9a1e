# Builds, installs and packages Tidemark. docs/install.md has the details.
#
#   make demo
#   make install [PREFIX=/usr/local] [LIBDIR=PREFIX/lib] [DESTDIR=]
#   make uninstall
#   make deb
#
# If CC compiles for musl, only the collector's libraries are built and installed.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
CARGO ?= cargo
BUILD ?= $(or $(CARGO_TARGET_DIR),target)/release
STRIP ?= strip
# Of the two C libraries, only glibc's headers say which they are.
MACROS := $(shell $(CC) -dM -E -include features.h -xc /dev/null 2>/dev/null)
LIBC ?= $(if $(filter __STDC__,$(MACROS)),$(if $(filter __GLIBC__,$(MACROS)),glibc,musl),glibc)
export PREFIX LIBDIR DESTDIR BUILD STRIP LIBC

ifeq ($(LIBC),musl)
INSTALLED = -p tidemark-gc --features libgc
# Otherwise rustup's Rust makes no shared library.
export RUSTFLAGS += -C target-feature=-crt-static
else
INSTALLED = $(patsubst %,-p tidemark-%,gc malloc cli vm lisp)
endif

.PHONY: all demo install uninstall deb

all:
	$(CARGO) build --release --locked $(INSTALLED)

demo:
	$(CARGO) build --release --locked -p tidemark-gc
	$(CC) -O2 -Iinclude examples/ten_million.c "$(BUILD)/libtidemark.a" -pthread -ldl -lm -o "$(BUILD)/ten_million"
	"$(BUILD)/ten_million"

# Under sudo, Cargo is seldom on the path, and would leave root's files in the checkout.
install: $(if $(SUDO_USER),,all)
	packaging/install

uninstall:
	packaging/uninstall

deb: all
	packaging/deb
