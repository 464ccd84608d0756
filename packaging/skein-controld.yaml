  # Continues common.yaml.
  - {src: systemd/skein-controld.service, dst: /lib/systemd/system/, packager: deb}
  - {src: systemd/skein-controld.service, dst: /usr/lib/systemd/system/, packager: rpm}
  - {src: packaging/etc/controld.env, dst: /etc/skein/controld.env, type: config|noreplace}
  - {dst: /etc/skein, type: dir}
  - {src: systemd/skein-controld.sysusers, dst: /usr/lib/sysusers.d/skein-controld.conf}
  - {src: packaging/etc/controld.yaml, dst: /usr/share/doc/skein-controld/examples/controld.yaml, type: "@DOC@"}
  - {dst: /usr/share/doc/skein-controld/examples, type: dir}
  - {src: out/skein-agent*, dst: /usr/share/skein/agent/}
  - {dst: /usr/share/skein, type: dir}
  - {dst: /usr/share/skein/agent, type: dir}
description: |-
  Server that keeps fleets of Linode instances as declared
  Skein keeps fleets of plain Linode instances at their declared size and
  revision. This is its server. It carries the agent's packages, which new
  machines install when they first boot.
overrides:
  deb:
    depends: [systemd (>= 247)]
    recommends: [skein, ca-certificates]
    scripts: {postinstall: deb-postinst, preremove: deb-prerm, postremove: deb-postrm}
  rpm:
    depends: [systemd >= 247]
    recommends: [skein, ca-certificates]
    scripts: {postinstall: rpm-post, preremove: rpm-preun, postremove: rpm-postun}
