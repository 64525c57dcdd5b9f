// The two drawings: the flame graph and the strip of samples over time.

const ROW = 19, FONT = "12px system-ui, sans-serif";

const themeColor = name => getComputedStyle(document.documentElement).getPropertyValue(name);
const isDark = () => document.documentElement.classList.contains("dark");

// clearCanvas sizes a canvas for the screen's pixels and returns its context.
function clearCanvas(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = FONT;
  context.textBaseline = "middle";
  return context;
}

// frameColor varies a kind's hue by shade, a number below 256 taken from the name.
function frameColor(kind, shade, faded) {
  const hue = kind.hue + (shade / 255 - 0.5) * kind.spread, jitter = shade % 8;
  return isDark()
    ? `hsl(${hue} ${kind.saturation * (faded ? 0.25 : 0.7)}% ${faded ? 24 : 33 + jitter}%)`
    : `hsl(${hue} ${kind.saturation * (faded ? 0.35 : 1)}% ${faded ? 90 : 70 + jitter}%)`;
}

function formatDuration(nanoseconds) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => nanoseconds >= size) ?? [1, "ns"];
  return `${Number((nanoseconds / size).toFixed(3))} ${unit}`;
}

class Graph {
  constructor(profile, selection, canvas, scroller) {
    Object.assign(this, {profile, selection, canvas, scroller, rows: []});
  }

  // layout places the boxes that are wide enough to see when zoom fills the
  // width. Runs of narrower ones become slivers, or they would look like self time.
  layout(zoom) {
    this.canvas.style.height = `${this.scroller.clientHeight}px`;
    const width = this.canvas.clientWidth, scale = width / zoom.total, rows = this.rows = [], slivers = [];
    for (let box = zoom; box; box = box.parent) rows[box.depth] = [{box, x: 0, width, above: box !== zoom}];
    for (let depth = zoom.depth; rows[depth]; depth++) {
      for (let {box, x} of rows[depth]) {
        let sliver = null;
        for (const child of this.selection.children(box)) {
          const width = child.total * scale;
          if (width >= 0.5) {
            (rows[depth + 1] ??= []).push({box: child, x, width});
            sliver = null;
          } else if (sliver) {
            sliver.width += width;
          } else {
            slivers.push(sliver = {depth: depth + 1, x, width});
          }
          x += width;
        }
      }
    }
    this.slivers = slivers.filter(sliver => sliver.width >= 1);
    this.canvas.parentNode.style.height = `${Math.max((rows.length + 1) * ROW, this.scroller.clientHeight)}px`;
  }

  // draw paints the rows that are scrolled into view. matches is null without a search.
  draw(matches, selected) {
    const context = clearCanvas(this.canvas), top = this.scroller.scrollTop;
    const {names, kindOf, shades, kinds} = this.profile;
    const [text, faint, match, page, idle] = ["--text", "--faint", "--match", "--page", "--idle"].map(themeColor);
    context.fillStyle = idle;
    for (const {depth, x, width} of this.slivers) context.fillRect(x, depth * ROW - top, width, ROW - 1);
    const last = Math.min(this.rows.length, (top + this.canvas.clientHeight) / ROW);
    for (let depth = Math.floor(top / ROW); depth < last; depth++) {
      const y = depth * ROW - top;
      for (const {box, x, width, above} of this.rows[depth]) {
        const frame = box.frame, matched = matches?.[frame], faded = above || matches;
        context.fillStyle = matched ? match : frame < 0 ? idle : frameColor(kinds[kindOf[frame]], shades[frame], faded);
        context.beginPath();
        context.roundRect(x, y, width > 3 ? width - 1 : width, ROW - 1, width > 8 ? 2 : 0);
        context.fill();
        if (box === selected) {
          context.strokeStyle = text;
          context.lineWidth = 1.5;
          context.strokeRect(x + 0.75, y + 0.75, Math.max(width - 2.5, 0.5), ROW - 2.5);
        }
        if (width < 28) continue;
        context.fillStyle = matched ? page : faded && frame >= 0 ? faint : text;
        context.fillText(fitLabel(context, frame < 0 ? "all" : names[frame], width - 9), x + 4, y + ROW / 2);
      }
    }
  }

  boxAt(x, y) {
    const row = this.rows[Math.floor((y + this.scroller.scrollTop) / ROW)];
    return row?.find(placed => x >= placed.x && x < placed.x + placed.width)?.box;
  }

  // neighbor returns the box that an arrow key leads to, or box itself.
  neighbor(box, key) {
    const row = this.rows[box.depth] ?? [], i = row.findIndex(placed => placed.box === box);
    if (key === "ArrowUp") return box.parent ?? box;
    if (key !== "ArrowDown") return row[i + (key === "ArrowLeft" ? -1 : 1)]?.box ?? box;
    const below = (this.rows[box.depth + 1] ?? []).filter(placed => placed.box.parent === box);
    return below.sort((a, b) => b.width - a.width)[0]?.box ?? box;
  }

  reveal(box) {
    const {scrollTop, clientHeight} = this.scroller, y = box.depth * ROW;
    this.scroller.scrollTop = Math.min(y, Math.max(scrollTop, y + 2 * ROW - clientHeight));
  }
}

// fitLabel shortens a name to width, giving up a Go import path and receiver,
// or a C++ or Rust scope, first.
function fitLabel(context, name, width) {
  const fits = text => text.length * 3 < width && context.measureText(text).width <= width;
  for (const qualifier of [/^[\w.\-/]*\//, /^.*?\)\./, /^[\w:]*::/]) {
    if (fits(name)) return name;
    name = name.replace(qualifier, "");
  }
  if (fits(name)) return name;
  let low = 0, high = Math.min(name.length, Math.ceil(width / 3));
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (fits(name.slice(0, middle) + "…")) low = middle; else high = middle - 1;
  }
  return low ? name.slice(0, low) + "…" : "";
}

class Strip {
  constructor(profile, selection, canvas) {
    Object.assign(this, {profile, selection, canvas});
  }

  bucketAt(x) {
    const count = this.profile.bucketCount;
    return Math.max(0, Math.min(count - 1, Math.floor(x / this.canvas.clientWidth * count)));
  }

  draw(from, to) {
    const context = clearCanvas(this.canvas), width = this.canvas.clientWidth, height = this.canvas.clientHeight - 16;
    const {bucketCount, bucketTime} = this.profile, {overTime, matchedOverTime} = this.selection;
    const [panel, accent, idle, match, faint] = ["--panel", "--accent", "--idle", "--match", "--faint"].map(themeColor);
    const step = width / bucketCount, group = Math.ceil(4 / step);
    context.fillStyle = panel;
    context.fillRect(0, 0, width, height);

    const bars = sums => Array.from({length: Math.ceil(bucketCount / group)},
      (_, i) => sums.subarray(i * group, (i + 1) * group).reduce((a, b) => a + b));
    const all = bars(overTime), peak = Math.max(...all);
    const paint = (heights, color) => heights.forEach((sum, i) => {
      const bar = sum && Math.max(1, sum / peak * (height - 3));
      context.fillStyle = (i + 1) * group > from && i * group < to ? color : idle;
      context.fillRect(Math.round(i * group * step), height - bar, Math.round((i + 1) * group * step) - Math.round(i * group * step) - 1, bar);
    });
    paint(all, accent);
    paint(bars(matchedOverTime), match);
    if (to - from < bucketCount) {
      context.fillStyle = context.strokeStyle = accent;
      context.strokeRect(from * step + 0.5, 0.5, (to - from) * step - 1, height - 1);
      context.globalAlpha = 0.12;
      context.fillRect(from * step, 0, (to - from) * step, height);
      context.globalAlpha = 1;
    }

    const least = bucketTime * Math.max(1, 90 / step), power = 10 ** Math.floor(Math.log10(least));
    const tick = [1, 2, 5, 10].map(n => n * power).find(n => n >= least);
    context.fillStyle = faint;
    context.font = FONT.replace("12", "11");
    for (let time = 0, x = 0; x < width - 40; time += tick, x = time / bucketTime * step) {
      context.fillRect(Math.round(x), height, 1, 5);
      context.fillText(time ? formatDuration(time) : "0", x + 4, height + 10);
    }
  }
}
