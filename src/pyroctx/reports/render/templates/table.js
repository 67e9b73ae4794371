// The tree table. A name reaches the page through textContent alone.

// Gives each row its parent and children. A rank, process or thread becomes a row above its own.
function linkRows(rows) {
  const root = { children: [], level: -1, open: true };
  let top = root;
  let above = [];
  const link = (row, parent) => {
    Object.assign(row, { parent, children: [], level: parent.level + 1 });
    row.open = rows.length <= 200 || row.level < 1;
    parent.children.push(row);
    return row;
  };
  for (const row of rows) {
    if (row.group && row.group !== top.name) {
      top = link({ name: row.group, kind: "", values: [], cells: [] }, root);
    }
    above = above.slice(0, row.depth);
    above.push(link(row, above.at(-1) ?? top));
  }
  return root;
}

function showTable(root, table) {
  const PAGE = 500;
  const search = document.getElementById("search");
  const more = document.getElementById("more");
  const total = data.time;
  const longest = data.rows.reduce((most, row) => Math.max(most, row.values[total] ?? 0), 1);
  let shown = PAGE;

  function visible(parent, wanted, into) {
    for (const row of parent.children) {
      const at = into.push(row);
      const matches = row.name.toLowerCase().includes(wanted);
      if (row.open || !matches) visible(row, matches ? "" : wanted, into);
      if (!matches && into.length === at) into.pop();
    }
    return into;
  }

  function line(row) {
    const tr = document.createElement("tr");
    const name = tr.insertCell();
    const toggle = name.appendChild(document.createElement("button"));
    toggle.disabled = !row.children.length;
    toggle.ariaExpanded = row.open;
    toggle.ariaLabel = "Fold or unfold";
    toggle.onclick = () => {
      row.open = !row.open;
      const index = tr.sectionRowIndex;
      draw();
      table.tBodies[0].rows[index].querySelector("button").focus();
    };
    name.append(row.name);
    for (const text of row.under ?? []) name.appendChild(document.createElement("small")).append(text);
    name.title = row.name;
    name.style.paddingLeft = `${Math.min(row.level, 25)}em`;
    tr.insertCell().textContent = row.kind;
    row.cells.forEach((text, column) => {
      const cell = tr.insertCell();
      cell.textContent = text;
      if (column !== total) return;
      cell.className = "share";
      cell.style.setProperty("--share", `${(100 * Math.max(0, row.values[column])) / longest}%`);
    });
    return tr;
  }

  function draw() {
    const rows = visible(root, search.value.trim().toLowerCase(), []);
    table.tBodies[0].replaceChildren(...rows.slice(0, shown).map(line));
    more.hidden = rows.length <= shown;
    more.textContent = `Show more (${(rows.length - shown).toLocaleString("en")} left)`;
  }

  function sort(parent, compare) {
    parent.children.sort(compare).forEach((child) => sort(child, compare));
  }

  const head = table.tHead.insertRow();
  ["path", "kind", ...data.headings].forEach((heading, column) => {
    const th = head.appendChild(document.createElement("th"));
    th.appendChild(document.createElement("button")).textContent = heading;
    const text = ["name", "kind"][column];
    const value = (row) => row.values[column - 2] ?? -Number.MAX_VALUE; // unknown is least
    const rising = text
      ? (a, b) => a[text].localeCompare(b[text], "en", { numeric: true })
      : (a, b) => value(a) - value(b);
    th.onclick = () => {
      const up = th.ariaSort ? th.ariaSort === "descending" : Boolean(text);
      for (const other of head.cells) other.ariaSort = null;
      th.ariaSort = up ? "ascending" : "descending";
      sort(root, up ? rising : (a, b) => rising(b, a));
      draw();
    };
  });
  search.oninput = draw;
  more.onclick = () => {
    shown += 4 * PAGE;
    draw();
  };
  draw();
}

const root = linkRows(data.rows);
if (data.rows.length) showTable(root, document.getElementById("paths"));
