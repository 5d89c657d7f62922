import http.server
import json
import threading

from lab.base import free_port, lines_of, script, until


class Webhook(http.server.ThreadingHTTPServer):
    def __init__(self):
        self.messages, self.status, self.answers = [], 200, threading.Event()

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(request):
                text = json.loads(request.rfile.read(int(request.headers["Content-Length"])))["text"]
                self.messages.append((request.path, self.status, text))
                self.answers.wait()
                request.send_response(self.status)
                request.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def has(self, text):
        return [path for path, status, message in self.messages if status == 200 and text in message]


def test_a_webhook_that_hangs_or_fails_delays_nothing_and_stays_secret(ebb, dask, folder):
    webhook = Webhook()
    (folder / "webhook").write_text(f"http://localhost:{webhook.server_port}/services/T0PSECRET?sig=1\r\n")
    ebb.policy |= {
        "log_level": "debug",
        "notify": {"url": {"file": "webhook"}, "fault_after": "1s", "spacing": "1s"},
    }
    ebb.policy["pools"]["blind"] = dask.pool() | {
        "probe": {"type": "dask", "url": f"http://127.0.0.1:{free_port()}"}
    }
    webhook.status = 500
    ebb.start(dask.pool())
    until(lambda: webhook.messages)
    dask.client.submit("a")
    until(dask.client.runs)
    webhook.answers.set()
    until(lambda: ebb.logged("cannot notify"))
    webhook.status = 200
    assert until(lambda: webhook.has("blind: cannot read the scheduler")) == ["/services/T0PSECRET?sig=1"]
    del ebb.policy["pools"]["blind"]
    ebb.reload()
    until(lambda: webhook.has("blind: its fault has ended"))
    assert "T0PSECRET" not in ebb.log() + ebb.run("status") and "localhost" not in ebb.log()


def test_a_command_hears_once_of_starved_work_a_budget_and_a_clean_up(ebb, dask, folder):
    command = [script(folder / "tell", f'echo "$1" >>{folder}/told'), "{message}"]
    ebb.policy["notify"] = {"command": command, "starved_after": "2s", "fault_after": "1s", "spacing": "1s"}
    shapes = {"one": {"cores": 1, "price": 3600}}
    ebb.start(dask.pool(max=0, shapes=shapes, budget={"per_month": 5}))
    told = lambda text: [line for line in lines_of(folder / "told") if text in line]
    dask.client.submit("a")
    until(lambda: told("work: work has waited for"))
    ebb.pool["max"] = 1
    ebb.reload()
    until(lambda: told("no work starves any more") and told("budget of 5 per month is spent"))
    dask.client.finish("a")
    dask.client.release()
    ebb.pool["cleanup"] = {"idle": "8s", "connected": "8s"}
    ebb.reload()
    until(lambda: told("will be deleted in"))
    assert len(told("has waited for")) == len(told("is spent")) == 1
