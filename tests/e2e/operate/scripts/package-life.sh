#!/bin/bash
# Installs, upgrades, purges and reinstalls a .deb, under throw-away-root.sh. No systemd runs there, so
# this script notes what the package asks of it, and starts the host as the unit says.
set -euxo pipefail
[[ $$ == 1 ]]
deb=$1 unit=/usr/lib/systemd/system/reeve.service
export REEVE_CONFIG=/etc/reeve/reeve.toml AWS_EC2_METADATA_DISABLED=true
export AWS_ENDPOINT_URL=http://127.0.0.1:9 AWS_ACCESS_KEY_ID=dummy AWS_SECRET_ACCESS_KEY=dummy

setting() { sed -n "s/^$1=//p" $unit; }
start_host() {
    local user command
    user=$(setting User)
    read -ra command < <(setting ExecStart)
    env -u REEVE_CONFIG -C "$(setting WorkingDirectory)" \
        setpriv --reuid "$user" --regid "$user" --init-groups "${command[@]}" &
    host=$!
    until reeve leader >/dev/null 2>&1; do
        kill -0 $host
        sleep 0.1
    done
}
stop_host() { kill $host && wait $host; }
machines() { grep -lx sleep-on /proc/[0-9]*/comm; }
asked_of_systemd() {
    grep -o 'try-restart reeve\|stop reeve\|start reeve\|enable reeve' /tmp/systemctl.log | xargs || true
    : >/tmp/systemctl.log
}

echo "== install"
mkdir -p /run/systemd/system
# Images for containers have a rule that no package may touch a service.
rm -f /usr/sbin/policy-rc.d
printf '#!/bin/sh\necho "$*" >>/tmp/systemctl.log\n' >/usr/bin/systemctl
dpkg --install "$deb"
[[ $(asked_of_systemd) == "" ]]
[[ $(stat -c '%U %a' /var/lib/reeve) == "reeve 700" ]]
[[ $(stat -c '%U %a' /etc/reeve/environment) == "root 600" ]]
[[ $(getent passwd reeve) == *:/var/lib/reeve:/usr/sbin/nologin ]]
[[ $(dpkg --verify reeve) == "" ]]
systemd-analyze verify --man=no $unit >/tmp/verify.log 2>&1
[[ $(grep reeve /tmp/verify.log) == "" ]]

echo "== serve"
start_host
cp /usr/bin/sleep /tmp/sleep-on
printf 'name = "web"\nbackend = "process"\nsize = 2\nmachine.command = ["/tmp/sleep-on", "600"]' >/tmp/web.toml
reeve apply /tmp/web.toml --wait
first=$(machines)
[[ $(xargs stat -c %U <<<"$first" | xargs) == "reeve reeve" ]]

echo "== upgrade"
echo 'log-format = "json"' >>/etc/reeve/reeve.toml
dpkg --install "$deb"
[[ $(asked_of_systemd) == "try-restart reeve" ]]
grep -q json /etc/reeve/reeve.toml
stop_host
start_host
reeve apply /tmp/web.toml --wait
[[ $(machines) == "$first" ]]

echo "== purge"
stop_host
dpkg --remove reeve
[[ $(asked_of_systemd) == "stop reeve" ]]
[[ -e /etc/reeve/reeve.toml && ! -e /usr/bin/reeve ]]
dpkg --purge reeve
[[ ! -e /etc/reeve ]]

echo "== install again"
dpkg --install "$deb"
start_host
reeve apply /tmp/web.toml --wait
[[ $(machines) == "$first" ]]
reeve destroy web --yes
[[ $(machines) == "" ]]
echo "== the end"
