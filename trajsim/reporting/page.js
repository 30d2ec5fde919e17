// The report's table of episodes, and its player. Users' text is only ever set as text.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const PAGE = 100;
const COLOURS = ["#56b4e9", "#e69f00", "#d683b1", "#00b282", "#3c82dc", "#f0e442"];
const HIT = "#ff5a3c";
const view = { sort: null, descending: false, shown: PAGE };
const player = { clip: null, time: 0, playing: false, last: 0 };

function element(parent, tag, text) {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text ?? "";
  return child;
}

const clipOf = (row) => {
  const clips = data.replays[row.run].clips;
  return Object.hasOwn(clips, row.cells[1]) ? clips[row.cells[1]] : null;
};

function chosenRows() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const choices = [...document.querySelectorAll("#filters select")].filter((each) => each.value);
  const rows = data.rows.filter(
    ({ cells }) =>
      choices.every((each) => String(cells[each.dataset.column]) === each.value) &&
      words.every((word) => cells.join(" ").toLowerCase().includes(word)),
  );
  if (view.sort === null) return rows;
  return rows.sort((a, b) => {
    const [x, y] = [a.cells[view.sort], b.cells[view.sort]];
    if (x === null || y === null) return (x === null) - (y === null);
    return (x > y ? 1 : x < y ? -1 : 0) * (view.descending ? -1 : 1);
  });
}

function showRows() {
  const rows = chosenRows();
  byId("rows").replaceChildren();
  for (const row of rows.slice(0, view.shown)) {
    const line = element(byId("rows"), "tr");
    const button = element(element(line, "td"), "button", clipOf(row) ? "▶" : "…");
    button.setAttribute("aria-label", `${clipOf(row) ? "Play" : "Describe"} ${row.cells[1]}`);
    for (const value of row.cells) element(line, "td", value).title = value ?? "";
    line.onclick = () => select(row, true);
  }
  byId("count").textContent = `${rows.length} of ${data.rows.length}`;
  byId("more").hidden = rows.length <= view.shown;
}

function select(row, playing) {
  const clip = clipOf(row);
  byId("what").textContent = `${row.cells[0]}: ${row.cells[2]}`;
  byId("command").textContent = row.command;
  byId("error").textContent = row.error;
  byId("error").hidden = !row.error;
  byId("screen").hidden = !clip;
  Object.assign(player, { clip, maps: data.replays[row.run].maps, playing: playing && !!clip });
  if (!clip) return;
  byId("time").max = clip.frames.at(-1).time;
  seek(playing ? 0 : Infinity);
}

function seek(time) {
  const { frames } = player.clip;
  const end = frames.at(-1).time;
  player.time = byId("time").value = Math.min(time, end);
  player.playing &&= time < end;
  byId("toggle").textContent = player.playing ? "Pause" : "Play";
  byId("clock").textContent = `${player.time.toFixed(1)} s`;
  const index = frames.findLastIndex((frame) => frame.time <= player.time);
  const [frame, next] = [frames[index], frames[index + 1] ?? frames[index]];
  draw(frame, next, (player.time - frame.time) / (next.time - frame.time || 1), index);
}

function draw(frame, next, share, index) {
  const { clip } = player;
  const canvas = byId("canvas");
  const pen = canvas.getContext("2d");
  const zoom = canvas.height / 2 / clip.reach;
  const mix = (a, b) => a + (b - a) * share;
  const robot = [mix(frame.robot[0], next.robot[0]), mix(frame.robot[1], next.robot[1])];
  const pixel = (x, y) => [
    canvas.width / 2 + (x - robot[0]) * zoom,
    canvas.height / 2 - (y - robot[1]) * zoom,
  ];
  const trace = (flat) => {
    for (let i = 0; i < flat.length; i += 2) pen[i ? "lineTo" : "moveTo"](...pixel(flat[i], flat[i + 1]));
  };
  const paint = (colour, width, shape) => {
    Object.assign(pen, { fillStyle: colour, strokeStyle: colour, lineWidth: width });
    pen.beginPath();
    shape();
    width ? pen.stroke() : pen.fill("evenodd");
  };
  const disc = (x, y, radius, least = 4) => () =>
    pen.arc(...pixel(x, y), Math.max(radius * zoom, least), 0, 2 * Math.PI);
  const box = (x, y, long, wide, heading) => () => {
    const [cos, sin] = [Math.cos(heading), Math.sin(heading)];
    const corners = [[long, wide], [-long, wide], [-long, -wide], [long, -wide]];
    trace(corners.flatMap(([u, v]) => [x + u * cos - v * sin, y + u * sin + v * cos]));
  };
  const write = (words, [x, y], colour) => {
    Object.assign(pen, { font: "bold 26px system-ui", fillStyle: colour, strokeStyle: "black", lineWidth: 3 });
    pen.strokeText(words, x, y);
    pen.fillText(words, x, y);
  };

  paint("#181b20", 0, () => pen.rect(0, 0, canvas.width, canvas.height));
  paint("#3a3e44", 0, () => player.maps[clip.map].forEach(trace));
  paint("#00b282", 1, () => trace(clip.route));
  paint("#00b282", 3, disc(...clip.route.slice(-2), clip.goalRadius));
  const past = clip.frames.slice(0, index + 1);
  paint("#8a8f96", 2, () => trace([...past.flatMap((each) => each.robot.slice(0, 2)), ...robot]));
  paint("white", 2, () => trace([...robot, ...frame.plan]));

  let [hit, label] = ["", null];
  for (const [id, kind, x0, y0, long, wide, heading] of frame.others) {
    const then = next.others.find((other) => other[0] === id) ?? [0, 0, x0, y0];
    const [x, y, [name, radius]] = [mix(x0, then[2]), mix(y0, then[3]), clip.classes[kind]];
    const colour = COLOURS[kind % COLOURS.length];
    const trail = past.slice(-10).flatMap((each) => each.others.find((o) => o[0] === id)?.slice(2, 4) ?? []);
    paint(`${colour}66`, 2, () => trace([...trail, x, y]));
    paint(colour, 0, long ? box(x, y, long, wide, heading) : disc(x, y, radius));
    if (id !== clip.struck) continue;
    hit = `${frame === next ? "hit" : "will hit"}: ${name} ${id}`;
    paint(HIT, 4, disc(x, y, 1.5 * Math.max(radius, long ?? 0), 14));
    label = [hit, pixel(x + 2.5 * radius, y - 2.5 * radius), "#ffb3a3"];
  }
  byId("hit").textContent = hit;
  const [length, width] = clip.body;
  paint("white", 0, width ? box(...robot, length / 2, width / 2, frame.robot[2]) : disc(...robot, length));

  let lines = 0;
  const note = (words, colour) => write(words, [14, 34 + 30 * lines++], colour);
  for (const [shape, points, colour, radius, words] of frame.drawn) {
    if (shape === "path") paint(colour, 2, () => trace(points));
    else if (shape === "text") points.length ? write(words, pixel(...points), colour) : note(words, colour);
    else
      for (let i = 0; i < points.length; i += 2)
        paint(colour, shape === "disc" ? 2 : 0, disc(points[i], points[i + 1], radius, 3));
  }
  if (label) write(...label);
  for (const [when, rule] of clip.breaches) if (when <= player.time + 1e-3) note(`broke: ${rule}`, "#d683b1");
}

function tick(now) {
  if (player.playing) seek(player.time + (Math.min(now - player.last, 100) / 1000) * player.clip.pace);
  player.last = now;
  requestAnimationFrame(tick);
}

data.columns.forEach(({ title, filters }, column) => {
  const head = element(byId("titles"), "th");
  element(head, "button", title).onclick = () => {
    Object.assign(view, { sort: column, descending: view.sort === column && !view.descending });
    for (const other of byId("titles").children) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", view.descending ? "descending" : "ascending");
    showRows();
  };
  const values = [...new Set(data.rows.map((row) => row.cells[column]))].sort();
  if (!filters || values.length < 2) return;
  const choice = element(byId("filters"), "select");
  choice.dataset.column = column;
  choice.setAttribute("aria-label", title);
  choice.add(new Option(`${title}: any`, ""));
  for (const value of values) choice.add(new Option(value, value));
});
byId("filters").oninput = () => {
  view.shown = PAGE;
  showRows();
};
byId("more").onclick = () => {
  view.shown += PAGE;
  showRows();
};
byId("time").oninput = () => {
  player.playing = false;
  seek(Number(byId("time").value));
};
byId("toggle").onclick = () => {
  player.playing = !player.playing;
  seek(player.playing && player.time >= player.clip.frames.at(-1).time ? 0 : player.time);
};
showRows();
select(data.rows[0], false);
requestAnimationFrame(tick);
