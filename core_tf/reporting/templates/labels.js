// Searches and sorts the table of labels. The page holds its first rows as HTML, and the others as JSON.
const table = document.getElementById("labels");
const search = document.getElementById("search");
const body = table.tBodies[0];
const pattern = body.rows[0].cloneNode(true);
const mostShown = body.rows.length;
const [firstShare, f1, lastShare] = [4, 7, 8];
const rows = [...body.rows]
  .map((row) => [...row.cells].map((cell, column) => (column ? Number(cell.textContent) : cell.textContent)))
  .concat(JSON.parse(document.getElementById("other-labels").textContent));

function asRow(cells) {
  const row = pattern.cloneNode(true);
  cells.forEach((cell, column) => {
    row.cells[column].textContent = column >= firstShare && column <= lastShare ? cell.toFixed(3) : cell;
  });
  row.cells[f1].style.setProperty("--share", `${100 * cells[f1]}%`);
  return row;
}

function show() {
  const wanted = search.value.trim().toLowerCase();
  const found = rows.filter(([name]) => name.toLowerCase().includes(wanted));
  body.replaceChildren(...found.slice(0, mostShown).map(asRow));
  const count = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} labels`;
  const cut = found.length > mostShown ? `, of which the first ${mostShown.toLocaleString("en")} are shown` : "";
  document.getElementById("count").textContent = `${count}${cut}.`;
}

for (const header of table.tHead.rows[0].cells) {
  header.querySelector("button").addEventListener("click", () => {
    const ascending = header.getAttribute("aria-sort") !== "ascending";
    for (const other of header.parentElement.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const column = header.cellIndex;
    const compare = column ? (a, b) => a - b : new Intl.Collator().compare;
    rows.sort((a, b) => compare(a[column], b[column]) * (ascending ? 1 : -1));
    show();
  });
}
search.addEventListener("input", show);
show();
