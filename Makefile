# Builds, installs and packages Tidemark. docs/install.md has the details.
#
#   make demo
#   make install [PREFIX=/usr/local] [LIBDIR=PREFIX/lib] [DESTDIR=]
#   make uninstall
#   make deb

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
CARGO ?= cargo
BUILD ?= $(or $(CARGO_TARGET_DIR),target)/release
STRIP ?= strip
export PREFIX LIBDIR DESTDIR BUILD STRIP

INSTALLED = gc malloc cli vm lisp

.PHONY: all demo install uninstall deb

all:
	$(CARGO) build --release --locked $(INSTALLED:%=-p tidemark-%)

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
