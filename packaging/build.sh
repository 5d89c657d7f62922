#!/usr/bin/env bash
# build.sh BUILD OUT [deb] [rpm] [wheel]: packages the build in BUILD into the folder OUT; by default, in all three ways.
# REVISION (default 1) numbers the packages of one version.
set -euo pipefail
umask 022

here=$(dirname "$(realpath "$0")")
build=$(realpath "$1")
out=$(realpath -m "$2")
shift 2
(($#)) || set -- deb rpm wheel
version=$("$build/ebb" --version | cut -d' ' -f2)
revision=${REVISION:-1}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out"

stage() {
  DESTDIR=$1 cmake --install "$build" --prefix /usr --strip >/dev/null
  install -Dm644 "$here/ebb.yaml" "$1/etc/ebb/ebb.yaml"
  install -m755 "$here/retire-service" "$1/usr/share/ebb/"
  strip --strip-unneeded "$1/usr/lib/ebb/libstdc++.so.6"
  gzip -9n "$1"/usr/share/man/man?/*
  chmod -R go-w,a+rX "$1"
}

deb() {
  local tree=$work/debian/ebb libraries
  stage "$tree"
  mv "$tree"/usr/share/zsh/{site-functions,vendor-completions}
  # Where Debian 12 has its units.
  mkdir "$tree/lib" && mv "$tree/usr/lib/systemd" "$tree/lib"
  install -m644 "$here/deb/copyright" "$tree/usr/share/doc/ebb/"
  install -Dt "$tree/DEBIAN" "$here"/deb/{postinst,prerm,postrm}
  echo /etc/ebb/ebb.yaml >"$tree/DEBIAN/conffiles"
  touch "$work/debian/control"
  libraries=$(cd "$work" && dpkg-shlibdeps --ignore-missing-info -xebb -O "$tree/usr/bin/ebb")
  sed -e "s/@VERSION@/$version-$revision/; s/@ARCHITECTURE@/$(dpkg --print-architecture)/" \
    -e "s/@SIZE@/$(du -sk "$tree" | cut -f1)/; s/@LIBRARIES@/${libraries#*=}/" "$here/deb/control" >"$tree/DEBIAN/control"
  (cd "$tree" && find usr lib -type f -exec md5sum {} + >DEBIAN/md5sums)
  dpkg-deb --root-owner-group --build "$tree" "$out" >/dev/null
}

# The newest version of each interface that Rocky Linux 9 has.
refuse_what_el9_lacks() {
  local newest needed
  for newest in GLIBC_2.34 GCC_7.0.0 OPENSSL_3.0.0 ZLIB_1.2.9; do
    needed=$({ objdump -p "$@" | grep -oE "\b${newest%_*}_[0-9.]+" || true; echo "$newest"; } | sort -V | tail -1)
    [[ $needed == "$newest" ]] || { echo "build.sh: Rocky Linux 9 has no $needed" >&2; exit 1; }
  done
}

rpm() {
  local tree=$work/el9 name package bundled=("libstdc[+][+]")
  stage "$tree"
  install -Dm644 -t "$tree/usr/share/licenses/ebb" "$here/../LICENSE"
  install -m644 "$here/deb/copyright" "$tree/usr/share/licenses/ebb/"
  for name in $(objdump -p "$build/ebb" | awk '$1 == "NEEDED" { print $2 }'); do
    case ${name%%.so*} in libc | libm | ld-linux* | libgcc_s | libstdc++ | libssl | libcrypto | libsystemd | libz) continue ;; esac
    install -D "$(c++ -print-file-name="$name")" "$tree/usr/lib/ebb/$name"
    package=$(dpkg-query --search "*/$(c++ -print-multiarch)/$name" | cut -d: -f1)
    install -m644 "/usr/share/doc/$package/copyright" "$tree/usr/share/licenses/ebb/$package"
    bundled+=("${name%%.so*}")
  done
  refuse_what_el9_lacks "$tree/usr/bin/ebb" "$tree"/usr/lib/ebb/*
  rpmbuild -bb --quiet --define "_topdir $work/rpm" --define "_rpmdir $out" --define "tree $tree" \
    --define "_rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm" --define "_dbpath $work/rpm/db" \
    --define "ebb_version $version" --define "revision $revision" \
    --define "bundled $(IFS='|' && echo "${bundled[*]}")" "$here/rpm/ebb.spec"
}

wheel() {
  # From a copy, since setuptools writes into the source.
  cp -r "$here/dask-plugin" "$here/../LICENSE" "$work"
  mv "$work/LICENSE" "$work/dask-plugin"
  (cd "$work" && /usr/bin/python3 -m build --wheel --no-isolation --outdir "$out" dask-plugin) >"$work/log" 2>&1 ||
    { cat "$work/log" >&2; exit 1; }
}

for kind; do
  case $kind in
    deb | rpm | wheel) "$kind" ;;
    *) echo "build.sh: unknown kind of package: $kind" >&2; exit 2 ;;
  esac
done
