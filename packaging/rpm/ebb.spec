# Wraps the tree that packaging/build.sh has staged.
%global _build_id_links none
%global __os_install_post %{nil}
%global _binary_payload w6.gzdio

# The libraries that Rocky Linux lacks are private to ebb. `bundled` is a pattern for their names.
%global __provides_exclude_from ^/usr/lib/ebb/
%global __requires_exclude ^(%{bundled})
%global __requires_exclude_from ^/usr/share/

Name: ebb
Version: %{ebb_version}
Release: %{revision}.el9
Summary: Autoscaler for Dask and Slurm
License: Apache-2.0 AND BSL-1.0 AND MIT AND BSD-3-Clause AND blessing AND GPL-3.0-or-later WITH GCC-exception-3.1
Requires: systemd, tzdata
Recommends: polkit, gnuplot-minimal

%description
Starts workers when Dask or Slurm has work waiting, and stops them when they
idle. Workers are local processes, Kubernetes pods, Slurm jobs, or machines
that a site's own commands start.

%install
cp -a "%{tree}/." "%{buildroot}"

%post
systemd-sysusers ebb.conf

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
  /usr/share/ebb/retire-service
fi

%postun
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi

%posttrans
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  # Workers outlive the daemon, and the new one adopts them.
  systemctl try-restart ebb.service || echo "ebb did not start again; see journalctl -u ebb" >&2
fi

%files
%dir /etc/ebb
%config(noreplace) /etc/ebb/ebb.yaml
/usr/bin/ebb
/usr/lib/ebb
/usr/libexec/ebb
/usr/lib/systemd/system/*
/usr/lib/sysusers.d/*
/usr/share/bash-completion/completions/*
/usr/share/zsh/site-functions/*
/usr/share/polkit-1/rules.d/*
/usr/share/ebb
/usr/share/man/man?/*
%doc /usr/share/doc/ebb
%license /usr/share/licenses/ebb
