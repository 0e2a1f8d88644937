# For the servers of yum.postgresql.org.  With the archive of `make dist` in SOURCES:
#   rpmbuild -ba --define 'pgmajorversion 18' vector_webhooks.spec

%global sname vector_webhooks
%{!?pgmajorversion:%{error:Name the server's major version, as in --define 'pgmajorversion 18'}}
%{!?pginstdir:%global pginstdir /usr/pgsql-%{pgmajorversion}}
%{!?pglibdir:%global pglibdir %{pginstdir}/lib}
%{!?pgsharedir:%global pgsharedir %{pginstdir}/share}

%if 0%{?rhel} && 0%{?rhel} < 10
%{error:Vector needs libcurl 7.87 or later, which RHEL has from version 10. See "Older systems" in docs/install.md}
%endif

Name:           %{sname}_%{pgmajorversion}
Version:        0.3.0
Release:        1%{?dist}
Summary:        Signed, durable webhooks sent from PostgreSQL %{pgmajorversion}
License:        PostgreSQL
Source0:        %{sname}-%{version}.zip

BuildRequires:  postgresql%{pgmajorversion}-devel
BuildRequires:  gcc make gawk unzip krb5-devel
BuildRequires:  libcurl-devel >= 7.87
BuildRequires:  openssl-devel >= 1:3.0
Requires:       postgresql%{pgmajorversion}-server
Requires:       ca-certificates
# Not libcurl-minimal, which cannot send mail.
Requires:       libcurl-full >= 7.87
Suggests:       pg_cron_%{pgmajorversion}

%description
Call vector_send() in a transaction, and a background worker delivers the
webhook after commit, with signatures, retries and a log.

This extension is not related to pgvector, and can be installed beside it.

%prep
%setup -q -n %{sname}-%{version}

%build
%make_build PG_CONFIG=%{pginstdir}/bin/pg_config

%install
make install PG_CONFIG=%{pginstdir}/bin/pg_config DESTDIR=%{buildroot} SHORT_NAME=no

# The scriptlets take the name "vector", while pgvector does not have it.
echo 'set -- configure' >post.sh
echo '[ "$1" = 0 ] || exit 0; set -- remove' >preun.sh
sed -e 1d -e 's|@SHAREDIR@|%{pgsharedir}|' docs/packaging/short-name.sh | tee -a post.sh >>preun.sh

%post -f post.sh

%preun -f preun.sh

%files
%license LICENSE
%doc README.md docs
%{pglibdir}/%{sname}.so
%{pgsharedir}/extension/%{sname}.control
%{pgsharedir}/%{sname}/
