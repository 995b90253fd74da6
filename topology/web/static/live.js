// The dashboard: asks the worker for its state once a second, and shows all its jobs or the chosen one.
"use strict";

const POLL_MS = 1000;
const PATIENCE_MS = 5000;
const RATE_SAMPLES = 4;
const IDLE_ROLES = new Map([
  ["standby", ["Standing by", "Another worker owns this job, and its dashboard has the figures."]],
  ["starting", ["Starting", "The job has no figures yet."]],
]);

const elapsed = () => performance.now() / 1000;

// The last few states, and whether the latest request failed. `now` is by the worker's clock, and goes on without it.
function useWorker(paused) {
  const [worker, setWorker] = useState({ samples: [] });
  useEffect(() => {
    let [stopped, timer] = [paused];
    async function poll() {
      const ask = async () => (await fetch("state", { signal: AbortSignal.timeout(PATIENCE_MS) })).json();
      const state = document.hidden ? undefined : await ask().catch(() => null);
      if (stopped) return;
      timer = setTimeout(poll, POLL_MS);
      if (state === undefined) return;
      setWorker((old) => {
        const sample = state?.jobs && { ...state, at_s: elapsed() };
        const samples = sample ? [...(old.lost ? [] : old.samples.slice(1 - RATE_SAMPLES)), sample] : old.samples;
        const last = samples.at(-1);
        return { samples, lost: !sample, now: last && last.now_s + elapsed() - last.at_s };
      });
    }
    if (!paused) poll();
    return () => ((stopped = true), clearTimeout(timer));
  }, [paused]);
  return worker;
}

function withRates(name, { samples, lost }) {
  const [first, last] = [samples[0], samples.at(-1)];
  return last.jobs[name].edges.map((edge) => {
    const before = first.jobs[name]?.edges.find((old) => old.from === edge.from && old.to === edge.to)?.rows ?? 0;
    const unknown = lost || first === last || before > edge.rows;
    // What waits before the first agent is still in Kafka.
    const waiting = edge.waiting + (edge.from === "spout" ? (last.jobs[name].lag ?? 0) : 0);
    return { ...edge, waiting, rate: unknown ? null : (edge.rows - before) / (last.at_s - first.at_s) };
  });
}

function rowsPerSecond(edges) {
  const rate = edges.find((edge) => edge.from === "spout")?.rate;
  return rate == null ? null : Math.round(rate);
}

function health(job, lost) {
  if (lost) return { tone: "unknown", word: "Unknown" };
  if (job.role === "stopped") return { tone: "bad", word: "Stopped", why: job.problem };
  if (!job.healthy) return { tone: "bad", word: "Down", why: job.problem };
  const doubt = job.problem ?? KINDS.get(job.kind)?.doubt?.(job);
  if (doubt) return { tone: "warn", word: "Needs attention", why: doubt };
  const [word, why] = IDLE_ROLES.get(job.role) ?? [];
  return word ? { tone: "idle", word, why } : { tone: "good", word: "Healthy" };
}

const link = (name) => `#${encodeURIComponent(name)}`;
const ago = (time, now) => `${duration(Math.max(0, Math.round(now - time)))} ago`;

function Overview({ jobs, worker }) {
  const rows = Object.entries(jobs).map(([name, job]) => ({
    ...job,
    name,
    rows_per_second: rowsPerSecond(withRates(name, worker)),
    health: health(job, worker.lost),
    latest: IDLE_ROLES.has(job.role) ? null : KINDS.get(job.kind)?.headline?.(job),
  }));
  const columns = [
    { key: "name", title: "Job", draw: ({ name, kind }) => html`<a href=${link(name)}>${name}</a> ${chip(kind)}` },
    {
      key: "health",
      value: (row) => row.health.word,
      draw: ({ health: { word, tone, why } }) => html`${chip(word, tone)} ${why && sentence(why)}`,
    },
    "latest",
    ...["rows_per_second", "rows", "lag", "dead_letters"],
    { key: "saved_at", title: "Saved", draw: (row) => (row.saved_at ? ago(row.saved_at, worker.now) : "never") },
  ];
  return html`
    <h1>Overview</h1>
    <div class="board">
      <${Panel} title="Jobs" size="full">
        <${Table} rows=${rows} columns=${columns} unit="jobs" identity=${(row) => row.name} />
      <//>
    </div>
  `;
}

function DeadLetters({ letters, total }) {
  const columns = [{ key: "at", title: "Time" }, "reason", "topic", "partition", "offset", "line"];
  const cut =
    total > letters.length ? `The latest ${letters.length} of ${whole(total)} refused rows.` : "Refused rows.";
  return html`<${Panel} title="Dead letters" about="${cut} Their content is not shown." size="wide">
    <${Table} rows=${newestFirst(letters)} columns=${columns} unit="letters" />
  <//>`;
}

function JobPage({ name, jobs, worker }) {
  const { kind, role, saved_at, recent_dead_letters, rows, lag, dead_letters, ...rest } = jobs[name];
  const { healthy, ready, problem, problems, rows_in, edges: _, ...figures } = rest;
  const { word, tone } = health(jobs[name], worker.lost);
  const edges = withRates(name, worker);
  const flow = { rows_per_second: rowsPerSecond(edges), rows, lag, dead_letters };
  const inBrief = Object.entries(flow).map(([key, value]) => `${caption(key)} ${spell(key, value)}`);
  return html`
    <h1>
      <span>${name}</span>${chip(word, tone)}${chip(kind)}${chip(role)}
      ${saved_at && chip(`saved ${ago(saved_at, worker.now)}`)}
      ${!IDLE_ROLES.has(role) && html`<small>${inBrief.join(" · ")}</small>`}
    </h1>
    ${
      !IDLE_ROLES.has(role) &&
      html`<${Figures} kind=${role === "shard" ? null : kind} figures=${figures} live=${{ name, jobs }}>
      <${Tiles} title="Throughput">
        ${Object.entries(flow).map(([name, value]) => html`<${Tile} name=${name} value=${value} />`)}
      <//>
      <${Panel} title="Topology" about="Each agent, with the rate, backlog and total of the rows that reach it.">
        <${Flow} edges=${edges} />
      <//>
      <${DeadLetters} letters=${recent_dead_letters} total=${dead_letters} />
    <//>`
    }
  `;
}

function banner(job, { samples, lost }, paused) {
  const since = samples.length ? ` These are its figures of ${clock(samples.at(-1).now_s)}.` : "";
  if (lost) return { tone: "bad", why: `The worker does not answer.${since}` };
  const state = job ? health(job) : {};
  return paused ? { ...state, why: `Paused.${since.replace("its", "the")} ${sentence(state.why ?? "")}` } : state;
}

const chosenName = () => new URLSearchParams(`job=${location.hash.slice(1)}`).get("job");

function Dashboard() {
  const [paused, setPaused] = useState(false);
  const [name, setName] = useState(chosenName);
  useEvent(window, "hashchange", () => (setName(chosenName()), scrollTo(0, 0)));
  useEffect(() => void (document.title = `${name || "Overview"} · driftmill`), [name]);
  const worker = useWorker(paused);
  const jobs = worker.samples.at(-1)?.jobs;
  const job = jobs && Object.hasOwn(jobs, name) ? jobs[name] : null;
  const { tone = "", why } = banner(job, worker, paused);

  function tab([each, job]) {
    const { tone, word } = health(job, worker.lost);
    return html`<a key=${each} href=${link(each)} class="dot ${tone}" title=${word} aria-current=${each === name}>
      ${each}
    </a>`;
  }
  function content() {
    if (!jobs) return html`<h1>Waiting for the worker</h1>`;
    if (job) return html`<${JobPage} key=${name} name=${name} jobs=${jobs} worker=${worker} />`;
    if (!name) return html`<${Overview} jobs=${jobs} worker=${worker} />`;
    return html`<h1>No such job</h1>
      <p>This worker runs no job named “${name}”. The <a href="#">overview</a> lists those that it runs.</p>`;
  }
  return html`
    <header class="pinned">
      <div class="bar-of-links">
        <b>driftmill</b>
        <nav aria-label="Jobs"><a href="#" aria-current=${!name}>Overview</a>${Object.entries(jobs ?? {}).map(tab)}</nav>
        <button onClick=${() => setPaused(!paused)}>${paused ? "Resume" : "Pause"}</button>
      </div>
      <p role="alert" class=${tone} hidden=${!why}>${why && sentence(why)}</p>
    </header>
    <main class=${worker.lost ? "stale" : ""}>${content()}</main>
    <footer>Times are in your time zone, ${Intl.DateTimeFormat().resolvedOptions().timeZone}.</footer>
  `;
}

preact.render(html`<${Dashboard} />`, document.getElementById("page"));
