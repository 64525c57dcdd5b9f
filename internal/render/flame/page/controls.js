// The page's state and controls. Names from the recording reach the document
// only as textContent.

const element = id => document.getElementById(id);
const formatCount = n => n.toLocaleString("en-US");
const formatShare = (part, whole) => `${(whole ? 100 * part / whole : 0).toFixed(2)}%`;

class Page {
  constructor(profile) {
    this.profile = profile;
    this.selection = new Weighing(profile);
    this.graph = new Graph(profile, this.selection, element("graph"), element("scroller"));
    this.strip = new Strip(profile, this.selection, element("strip"));
    element("notes").textContent = profile.notes.join("\n");
    element("notes").hidden = !profile.notes.length;
    element("time").hidden = !profile.bucketTime;
    profile.events.forEach((event, i) => event.samples && element("event").add(new Option(event.name, i, false, i === profile.firstEvent)));
    element("event").hidden = element("event").length < 2;
    this.listenToControls();
    this.listenToGraph();
    this.listenToStrip();
    addEventListener("keydown", event => this.onKey(event));
    this.setTheme(matchMedia("(prefers-color-scheme: dark)").matches);
    this.reset();
    new ResizeObserver(() => this.layout()).observe(element("scroller"));
  }

  get event() { return Number(element("event").value); }

  reset() {
    this.listThreads();
    this.from = 0;
    this.to = this.profile.bucketCount;
    this.wanted = this.selected = null;
    this.search("");
  }

  // listThreads offers the event's commands, processes and threads, busiest first.
  listThreads() {
    const {cells, threads} = this.profile, periods = new Float64Array(threads.length), event = this.event;
    for (let i = 0; i < cells.length; i++) if (cells.event[i] === event) periods[cells.thread[i]] += cells.period[i];
    const whole = periods.reduce((a, b) => a + b, 0), select = element("thread");
    this.threadSets = [threads.map((_, i) => i)];
    select.replaceChildren(new Option("All threads", 0));
    const manyHosts = threads.some(t => t.host !== threads[0].host), on = t => manyHosts ? ` on ${t.host}` : "";
    for (const [label, nameOf] of [
      ["Hosts", t => t.host], ["Commands", t => t.comm],
      ["Processes", t => `pid ${t.pid}${on(t)}`], ["Threads", t => `${t.comm} ${t.tid}${on(t)}`],
    ]) {
      const sets = [...Map.groupBy(this.threadSets[0].filter(i => periods[i]), i => nameOf(threads[i]))]
        .map(([name, members]) => ({name, members, period: members.reduce((sum, i) => sum + periods[i], 0)}));
      if (sets.length < 2) continue;
      const group = select.appendChild(Object.assign(document.createElement("optgroup"), {label}));
      for (const {name, members, period} of sets.sort((a, b) => b.period - a.period)) {
        const comm = label === "Processes" ? `${threads[members.reduce((a, b) => periods[b] > periods[a] ? b : a)].comm} ` : "";
        group.append(new Option(`${comm}${name} (${formatShare(period, whole)})`, this.threadSets.push(members) - 1));
      }
    }
  }

  search(query) {
    element("search").value = query;
    const matches = findFrames(this.profile.names, query);
    this.selection.search(matches);
    this.matches = query ? matches : null;
    this.weigh();
  }

  // weigh rebuilds the tree after a change of event, threads, time range or direction.
  weigh() {
    const {selection, profile} = this, threads = new Uint8Array(profile.threads.length);
    for (const i of this.threadSets[element("thread").value]) threads[i] = 1;
    selection.weigh(this.event, threads, this.from, this.to);
    this.root = selection.tree(element("invert").ariaPressed === "true");
    this.zoom = selection.follow(this.root, this.wanted);
    this.selected &&= selection.follow(this.root, this.selected);

    const parts = [this.describeAmount(this.root)];
    if (profile.events.length) parts.unshift(profile.events[this.event].name);
    if (this.to - this.from < profile.bucketCount) {
      parts.push(`from ${formatDuration(this.from * profile.bucketTime)} to ${formatDuration(this.to * profile.bucketTime)}`);
    }
    element("summary").textContent = parts.join(" · ");
    element("summary").title = `Summed period: ${formatCount(this.root.total)}`;
    element("matched").textContent = this.matches ? `${formatShare(selection.matched, this.root.total)} matched` : "";
    this.layout();
  }

  layout() {
    this.graph.layout(this.zoom);
    this.draw();
    if (this.profile.bucketTime) this.strip.draw(this.from, this.to);
  }

  draw() {
    this.graph.draw(this.matches, this.selected);
    element("details").textContent = this.describe(this.selected ?? this.zoom).filter(Boolean).join(" · ");
  }

  // zoomTo remembers the box as wanted, so that the zoom comes back when a
  // time range hides it for a while.
  zoomTo(box) {
    this.wanted = this.zoom = this.selected = box;
    this.layout();
    this.graph.reveal(box);
  }

  describeAmount({samples, total}) {
    const unit = this.profile.events[this.event]?.unit;
    const count = `${formatCount(samples)} ${samples === 1 ? "sample" : "samples"}`;
    if (unit === "nanoseconds") return `${count}, ${formatDuration(total)}`;
    return total === samples ? count : `${count}, ${formatCount(total)} events`;
  }

  // describe returns a box's name, its weight and where it is from.
  describe(box) {
    const {names, binaries, binaryOf, kinds, kindOf} = this.profile;
    let weight = `${formatShare(box.total, this.root.total)} (${this.describeAmount(box)})`;
    if (box.self) weight += `, self ${formatShare(box.self, this.root.total)}`;
    if (this.zoom !== this.root && box.depth > this.zoom.depth) weight += `, ${formatShare(box.total, this.zoom.total)} of the zoom`;
    if (box.frame < 0) return ["all", weight, ""];
    const binary = binaries[binaryOf[box.frame]];
    return [names[box.frame], weight, kinds[kindOf[box.frame]].name + (binary ? `, in ${binary}` : "")];
  }

  setTheme(dark) {
    document.documentElement.classList.toggle("dark", dark);
    const used = this.profile.kinds.filter((_, kind) => this.profile.kindOf.includes(kind));
    element("legend").replaceChildren(...used.map(kind => {
      const item = document.createElement("li"), swatch = document.createElement("i");
      swatch.style.background = frameColor(kind, 128, false);
      item.append(swatch, kind.name);
      return item;
    }));
  }

  listenToControls() {
    element("event").onchange = () => {
      this.listThreads();
      this.weigh();
    };
    element("thread").onchange = () => this.weigh();
    element("search").oninput = event => this.search(event.target.value);
    element("reset").onclick = () => this.reset();
    element("theme").onclick = () => {
      this.setTheme(!isDark());
      this.layout();
    };
    element("invert").onclick = ({target}) => {
      target.ariaPressed = target.ariaPressed !== "true";
      this.wanted = this.selected = null;
      this.weigh();
    };
  }

  listenToGraph() {
    const {canvas, scroller} = this.graph, tip = element("tip");
    scroller.onscroll = () => this.draw();
    canvas.onclick = event => {
      const box = this.graph.boxAt(event.offsetX, event.offsetY);
      if (box) this.zoomTo(box);
      tip.hidden = true;
    };
    canvas.onpointerleave = () => { tip.hidden = true; };
    canvas.onpointermove = event => {
      const box = this.graph.boxAt(event.offsetX, event.offsetY);
      canvas.style.cursor = box ? "pointer" : "";
      tip.hidden = !box;
      if (!box) return;
      this.describe(box).forEach((text, i) => { tip.children[i].textContent = text; });
      tip.style.left = "0";
      const below = event.clientY + 18 + tip.offsetHeight < innerHeight;
      tip.style.top = `${below ? event.clientY + 18 : event.clientY - 8 - tip.offsetHeight}px`;
      tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
    };
  }

  setRange(from, to) {
    if (from === this.from && to === this.to) return;
    [this.from, this.to] = [from, to];
    this.weigh();
  }

  // A drag selects a range, and a click clears it.
  listenToStrip() {
    const {canvas} = this.strip;
    let start = null, dragged = false;
    canvas.onpointerdown = event => {
      canvas.setPointerCapture(event.pointerId);
      [start, dragged] = [event.offsetX, false];
    };
    canvas.onpointermove = event => {
      if (start === null || !(dragged ||= Math.abs(event.offsetX - start) > 2)) return;
      const [a, b] = [start, event.offsetX].map(x => this.strip.bucketAt(x));
      this.setRange(Math.min(a, b), Math.max(a, b) + 1);
    };
    canvas.onpointerup = canvas.onpointercancel = () => {
      if (!dragged) this.setRange(0, this.profile.bucketCount);
      start = null;
    };
  }

  // moveRange slides the time range by a step, or with resize moves its end only.
  moveRange(direction, resize) {
    const count = this.profile.bucketCount, step = Math.ceil(count / 20), length = this.to - this.from;
    if (length === count) return this.setRange(0, step);
    if (resize) return this.setRange(this.from, Math.max(this.from + 1, Math.min(count, this.to + direction * step)));
    const from = Math.max(0, Math.min(count - length, this.from + direction * step));
    this.setRange(from, from + length);
  }

  // back undoes the zoom, then the search, then the time range.
  back() {
    if (this.zoom !== this.root) this.zoomTo(this.root);
    else if (this.matches) this.search("");
    else this.setRange(0, this.profile.bucketCount);
  }

  onKey(event) {
    const {key, target} = event;
    if (event.altKey || event.ctrlKey || event.metaKey) {
      if (key !== "f" || event.altKey) return;
      element("search").select();
    } else if (target === element("search")) {
      if (key !== "Escape" && key !== "Enter") return;
      if (key === "Escape") this.search("");
      this.graph.canvas.focus();
    } else if (target.tagName === "SELECT" || target.tagName === "BUTTON" && key === "Enter") {
      return;
    } else if (target === this.strip.canvas && (key === "ArrowLeft" || key === "ArrowRight")) {
      this.moveRange(key === "ArrowLeft" ? -1 : 1, event.shiftKey);
    } else if (key.startsWith("Arrow")) {
      this.graph.canvas.focus({preventScroll: true});
      this.selected = this.graph.neighbor(this.selected ?? this.zoom, key);
      this.graph.reveal(this.selected);
      this.draw();
    } else {
      const action = {
        "Enter": () => this.zoomTo(this.selected ?? this.zoom),
        "Escape": () => this.back(),
        "/": () => element("search").select(),
        "s": () => this.selected?.parent && this.search(`^${quoteRegExp(this.profile.names[this.selected.frame])}$`),
        "i": () => element("invert").click(),
        "t": () => element("theme").click(),
        "0": () => this.reset(),
      }[key];
      if (!action) return;
      action();
    }
    event.preventDefault();
  }
}

load(element("data").textContent).then(profile => new Page(profile)).catch(error => {
  element("summary").textContent = `This page cannot be shown: ${error.message}`;
});
