"""BMCs of the Slurm lab's nodes: ipmi_sim, or a stand-in that speaks Redfish."""

import base64
import json
import subprocess

from lab.base import LAB, lines_of, script
from lab.proxy import Proxy

PASSWORD = 'p"a\\$s word'
LAN = """name "{node}"
set_working_mc 0x20
  startlan 1
    addr 127.0.0.1 {port}
    priv_limit admin
    allowed_auths_admin none md5 straight
    guid a123456789abcdefa123456789abcdef
  endlan
  chassis_control "{chassis} {node}"
  user 2 true "ebb" "ipmi-password" admin 10 none md5 straight
"""
EMULATION = "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n"
# A machine ignores a shutdown while FOLDER/hung exists.
CHASSIS = """cd {folder}
if [[ $2 == get ]]; then [[ -e machines/$1 ]] && echo power:1 || echo power:0; exit; fi
echo $EPOCHREALTIME $1 $3=$4 >>switches
if [[ $3=$4 == power=1 ]]; then
  touch machines/$1
  {lab} node-start slurm $1 &>/dev/null &
elif [[ $3 == power || ! -e hung ]]; then
  ({lab} node-stop slurm $1; rm machines/$1; echo $EPOCHREALTIME $1 off >>switches) &>/dev/null &
fi"""


class Bmcs:
    def __init__(self, folder, protocol, nodes):
        self.folder = folder
        (folder / "machines").mkdir()
        self.chassis = script(folder / "chassis", CHASSIS.format(folder=folder, lab=LAB / "slurm.sh"))
        (folder / "bmc-password").write_text("ipmi-password" if protocol == "ipmi" else PASSWORD)
        self.environment = {"BMC_PROTOCOL": protocol, "IPMITOOL_OPTIONS": "-C 3"}
        self.addresses = {node: getattr(self, protocol)(node, 9000 + i) for i, node in enumerate(nodes)}

    def ipmi(self, node, port):
        (home := self.folder / f"bmc-{node}").mkdir()
        (home / "lan.conf").write_text(LAN.format(node=node, port=port, chassis=self.chassis))
        (home / "emulation").write_text(EMULATION)
        subprocess.Popen(
            ["ipmi_sim", "-n", "-c", "lan.conf", "-f", "emulation", "-s", home],
            cwd=home,
            stdout=subprocess.DEVNULL,
        )
        return f"127.0.0.1:{port}"

    def redfish(self, node, _):
        orders = {"On": ["power", "1"], "GracefulShutdown": ["shutdown", "1"], "ForceOff": ["power", "0"]}

        def answer(request):
            if (
                request.headers["Authorization"]
                != "Basic " + base64.b64encode(f"ebb:{PASSWORD}".encode()).decode()
            ):
                return request.reply(401)
            if request.path == "/redfish/v1/Systems/1/Actions/ComputerSystem.Reset":
                subprocess.run(
                    [self.chassis, node, "set", *orders[json.loads(request.body)["ResetType"]]], check=True
                )
                return request.reply(204)
            pages = {
                "/redfish/v1/Systems": {"Members": [{"@odata.id": "/redfish/v1/Systems/1/"}]},
                "/redfish/v1/Systems/1": {
                    "PowerState": "On" if (self.folder / "machines" / node).exists() else "Off"
                },
            }
            return request.reply(200, json.dumps(pages[request.path.rstrip("/")]).encode())

        server = Proxy("", tls_folder=self.folder)
        server.fault = answer
        self.environment["CURL_CA_BUNDLE"] = str(server.certificate)
        return server.url.removeprefix("https://")

    def times_of(self, switch):
        """By node."""
        return {
            node: float(at)
            for at, node, what in map(str.split, lines_of(self.folder / "switches"))
            if what == switch
        }
