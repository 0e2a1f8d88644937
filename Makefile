# make, make install, make installcheck: as for any extension (docs/install.md).
# make demo, make test and the other goals that need no installation are in
# test/tools/dev.mk (test/README.md).

PG_CONFIG ?= pg_config

# Whether to install under the name "vector" too: yes, no, or auto, which
# leaves the name to pgvector where that is installed.
SHORT_NAME ?= auto

# Where a libcurl other than the system's is installed.
CURL_PREFIX ?=

# The source tree, for builds in another directory: make -f /path/to/Makefile
ROOT := $(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST))))
sources = $(sort $(patsubst $(ROOT)/%,%,$(wildcard $(addprefix $(ROOT)/,$(1)))))

EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(ROOT)/vector.control)
FRAGMENTS := $(wildcard $(addprefix $(ROOT)/sql/,*.awk $(foreach part,extension outbox updates,$(part)/*.sql $(part)/*/*.sql)))
PORTAL_PAGE := $(sort $(wildcard $(addprefix $(ROOT)/src/portal/*.,html css js))) $(ROOT)/src/poll/listen.mjs

# Released scripts are frozen: those that install, to restore dumps with, and the updates from one to the next.
# Only the update from the last release is generated.
FROZEN := $(basename $(notdir $(call sources,sql/releases/*.sql)))
LAST_RELEASE := $(basename $(notdir $(call sources,sql/updates/*.sql)))
UPDATE_SCRIPT := vector--$(LAST_RELEASE)--$(EXTVERSION).sql
SQL_SCRIPTS := $(patsubst %,vector--%.sql,$(EXTVERSION) $(FROZEN)) $(UPDATE_SCRIPT)

MODULE_big = vector_webhooks
OBJS := $(patsubst %.c,%.o,$(call sources,src/*.c src/*/*.c src/*/*/*.c))
SHLIB_LINK = $(libpq) -pthread -lcurl -lssl -lcrypto -lm

# The server loads libraries into one namespace, so export only what is marked
# PGDLLEXPORT, as PostgreSQL 16 and later do of their own accord.
PG_CPPFLAGS += -I$(ROOT)/src -I$(libpq_srcdir) -DVECTOR_VERSION='"$(EXTVERSION)"' \
	-DPGDLLEXPORT='__attribute__((visibility("default")))'
PG_CFLAGS += -fvisibility=hidden

ifneq ($(CURL_PREFIX),)
PG_CPPFLAGS += -I$(CURL_PREFIX)/include
PG_LDFLAGS += -L$(CURL_PREFIX)/lib -Wl,-rpath,$(CURL_PREFIX)/lib
endif

REGRESS := $(basename $(notdir $(call sources,sql/*.sql)))
REGRESS_OPTS = --load-extension=vector_webhooks --encoding=UTF8 --no-locale
EXTRA_CLEAN = $(SQL_SCRIPTS) $(OBJS:.o=.d) .build

all: $(SQL_SCRIPTS)

include $(ROOT)/test/tools/dev.mk

# The development goals install PostgreSQL themselves if it is missing.
PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))
ifneq ($(PGXS),)
override with_llvm = no
include $(PGXS)
else ifneq ($(filter-out $(DEV_GOALS),$(or $(MAKECMDGOALS),all)),)
$(error "$(PG_CONFIG)" leads to no PostgreSQL server headers: install them \
	(postgresql-server-dev-N on Debian and Ubuntu), or set PG_CONFIG)
endif

# The worker writes to tables directly, so compiling against another version does not show that it works there.
TESTED_MAJORS = 15 16 17 18
ifneq ($(filter-out $(TESTED_MAJORS),$(MAJORVERSION)),)
$(warning WARNING: Vector has not been tested on PostgreSQL $(MAJORVERSION), only on $(TESTED_MAJORS). \
	Run "make test PG_CONFIG=$(PG_CONFIG)" before you trust it with data)
endif

# Take only sources from the source tree, never another build's objects.
override srcdir := $(ROOT)
override VPATH :=
vpath %.c $(ROOT)

# One message, in place of the compiler's many.
check-libcurl:
	@version=$$(echo LIBCURL_VERSION_MAJOR LIBCURL_VERSION_MINOR | \
		$(CC) $(CPPFLAGS) -include curl/curlver.h -E -P -) || { \
		echo "ERROR: install libcurl's headers: libcurl4-openssl-dev, or libcurl-devel." >&2; exit 1; }; \
	set -- $$version; \
	test $$1 -gt 7 || test $$2 -ge 87 || { \
		echo "ERROR: Vector needs libcurl 7.87 or later, and this is $$1.$$2. RHEL 9 and Ubuntu 22.04 are too old."; \
		echo 'HINT: Build with a newer one, as in "make CURL_PREFIX=/opt/curl", or run Vector in a container'; \
		echo 'HINT: beside this server. "Older systems" in docs/install.md shows both.'; exit 1; } >&2

$(OBJS): %.o: %.c $(ROOT)/vector.control | check-libcurl
	@$(MKDIR_P) $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJS:.o=.d)

assemble = awk -v version=$(EXTVERSION) -v embedded='$(PORTAL_PAGE)' -f $(ROOT)/sql/assemble.awk
code = $(ROOT)/sql/extension

vector--$(EXTVERSION).sql: $(FRAGMENTS) $(PORTAL_PAGE)
	$(assemble) $(code)/install.sql > $@

$(UPDATE_SCRIPT): vector--$(LAST_RELEASE).sql vector--$(EXTVERSION).sql
	$(assemble) $(addprefix $(code)/setup/,begin.sql update.sql retire.sql) $(ROOT)/sql/updates/$(LAST_RELEASE).sql > $@
	awk -f $(ROOT)/sql/changed.awk $^ >> $@
	$(assemble) replace=1 $(code)/setup/replace.sql >> $@

# A released update asks for this version of the library, which serves all the scripts.
vector--%.sql: $(ROOT)/sql/releases/%.sql $(ROOT)/vector.control $(code)/setup/lock.sql
	sed -e 's/@version@/$(EXTVERSION)/' $(if $(findstring --,$*),-e '1r $(code)/setup/lock.sql') $< > $@

.DELETE_ON_ERROR:

# PGXS installs the library.  Its rule for control files would overwrite
# pgvector's vector.control, so those and the scripts are installed here.
control_dir = $(DESTDIR)$(datadir)/extension
script_dir = $(DESTDIR)$(datadir)/vector_webhooks
is_ours = grep -qs '^module_pathname.*/vector_webhooks' '$(1)/vector.control'
is_foreign = { test -e '$(1)/vector.control' && ! $(call is_ours,$(1)); }

install: install-extension
install-extension: $(SQL_SCRIPTS)
	$(if $(filter auto yes no,$(SHORT_NAME)),,$(error SHORT_NAME must be auto, yes or no))
	$(MKDIR_P) '$(control_dir)' '$(script_dir)'
	set -e; for name in vector vector_webhooks; do \
		for script in $(SQL_SCRIPTS:vector%=%); do \
			$(INSTALL_DATA) vector$$script '$(script_dir)'/$$name$$script; \
		done; \
	done
	$(INSTALL_DATA) $(ROOT)/vector.control '$(control_dir)/vector_webhooks.control'
ifneq ($(SHORT_NAME),no)
	@if $(call is_foreign,$(control_dir)) || \
		{ test $(SHORT_NAME) = auto && $(call is_foreign,$(datadir)/extension); }; then \
		echo 'NOTICE: the name "vector" belongs to another extension (pgvector) and was left alone.'; \
		echo 'NOTICE: use CREATE EXTENSION vector_webhooks.'; \
	else \
		$(INSTALL_DATA) $(ROOT)/vector.control '$(control_dir)/vector.control'; \
	fi
endif

uninstall: uninstall-extension
uninstall-extension:
	if $(call is_ours,$(control_dir)); then rm '$(control_dir)/vector.control'; fi
	rm -f '$(control_dir)/vector_webhooks.control'
	rm -rf '$(script_dir)'

.PHONY: all check-libcurl install uninstall install-extension uninstall-extension
