# Builds, installs and packages Tidemark. docs/install.md has the details.
#
#   make install [PREFIX=/usr/local] [LIBDIR=PREFIX/lib] [DESTDIR=]
#   make uninstall
#   make deb

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
CARGO ?= cargo
BUILD ?= $(or $(CARGO_TARGET_DIR),target)/release
STRIP ?= strip
export PREFIX LIBDIR DESTDIR BUILD STRIP

.PHONY: all install uninstall deb

all:
	$(CARGO) build --release --workspace --locked

# Under sudo, Cargo is seldom on the path, and would leave root's files in the checkout.
install: $(if $(SUDO_USER),,all)
	packaging/install

uninstall:
	packaging/uninstall

deb: all
	packaging/deb
