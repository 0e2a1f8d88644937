# Goals that work on private clusters and install nothing of the extension
# system-wide.  test/README.md describes them.

DEV_GOALS = demo psql portal test test-builds browser test-libcurl test-arm64 test-packages sanitize valgrind soak \
	fuzz bench lint format dist deb release
.PHONY: $(DEV_GOALS)

# $(call within,GROUPS) COMMAND: install those groups of dependencies, then run
# the command in test/, for the PostgreSQL chosen by PG or PG_CONFIG.
within = @PG='$(PG)' PG_CONFIG='$(PG_CONFIG)' $(ROOT)/test/tools/within.sh '$(1)'

DEV_PYTHON ?= /usr/bin/python3
export DEV_PYTHON

# Tests mostly wait, so the whole suite runs in a few processes.
PYTEST = $(DEV_PYTHON) -m pytest $(or $(T),-n 4 --dist loadfile)

demo:
	$(call within,server) $(DEV_PYTHON) -m demo $(if $(FROM),--updated-from $(FROM))

psql:
	$(call within,server) $(DEV_PYTHON) -m demo --prompt

portal:
	$(call within,server) $(DEV_PYTHON) -m demo --portal

browser:
	$(call within,server test browser) $(DEV_PYTHON) -m pytest $(or $(T),browser)

# These compile the sources several times over.
BUILDS = packaging/test_deb.py packaging/test_source.py

# BRIEF=1 runs only these, which go deepest into the C.  CI has no time for more on a second server or a second build.
CORE = test_regress.py test_unit.py packaging/test_update_script.py $(patsubst %,integration/test_%.py,answers callbacks \
	chat contract counts filters formats labels network_sessions network_tls poll relay schemes scopes sealing send \
	send_isolation signing stress transactions trigger turns)

test:
	$(call within,server test) $(PYTEST) $(if $(T),,$(if $(BRIEF),$(CORE),$(BUILDS:%=--deselect=%)))

test-builds:
	$(call within,server test) $(PYTEST) $(if $(T),,$(BUILDS))

test-libcurl:
	$(call within,server test libcurl) $(DEV_PYTHON) -m pytest \
		$(or $(T),-n 3 --dist loadfile -k 'test_network or test_answers')

test-arm64:
	$(call within,server test arm64) $(DEV_PYTHON) -m pytest --timeout=0 \
		$(or $(T),test_unit.py test_regress.py integration/test_send.py)

test-packages:
	$(call within,server test packages) $(DEV_PYTHON) -m pytest --timeout=0 packaging/before_release.py $(T)

valgrind:
	$(call within,server test valgrind) env VECTOR_VALGRIND=1 $(DEV_PYTHON) -m pytest --timeout=0 \
		$(or $(T),test_regress.py integration/test_send.py)

# These spend their time in SQL or in other programs, which the sanitizers slow down but do not check.
NOT_SANITIZED = access alerts applications audit breaks catalogue catch_up contacts costs demo docs erasure health \
	keeping log log_cost migration_tools missed moving_in outbox physical_copies poll_recipes portal_costs \
	portal_operator portal_truth provider publications recovery relay_cursor relay_tls replay reports retention scale_out \
	schedules stale tenants tutorial workflows_events workflows_orders

sanitize:
	$(call within,server test) env VECTOR_SANITIZE=1 $(PYTEST) \
		$(if $(T),,$(if $(BRIEF),$(CORE),--deselect=packaging/ $(NOT_SANITIZED:%=--deselect=integration/test_%.py)))

soak:
	$(call within,server test) env VECTOR_FAULTS=$(or $(FAULTS),1000) \
		$(DEV_PYTHON) -m pytest --timeout=0 integration/test_soak.py $(T)

fuzz:
	$(call within,server fuzz) $(DEV_PYTHON) -m fuzz $(Z)

bench:
	$(call within,server bench) $(DEV_PYTHON) -m bench $(B)

lint:
	$(call within,server lint) tools/lint.sh $(L)

format:
	$(call within,format) tools/lint.sh reformat $(F)

DIST_NAME = vector_webhooks-$(EXTVERSION)
DIST_DIR ?= dist

dist:
	mkdir -p '$(DIST_DIR)'
	git -C $(ROOT) archive --prefix=$(DIST_NAME)/ --output='$(abspath $(DIST_DIR))/$(DIST_NAME).zip' HEAD

deb:
	$(call within,server deb) ../docs/packaging/deb.sh '$(abspath $(DIST_DIR))' $(MAJORS)

release: dist
	$(call within,server deb) ../docs/packaging/release.sh '$(abspath $(DIST_DIR))/$(DIST_NAME).zip' $(MAJORS)
