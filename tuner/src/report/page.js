// Draws each heat map for the two knobs that are chosen. Labels go in as text, never as markup.
for (const map of document.querySelectorAll(".heat")) {
  const { labels, grids } = JSON.parse(map.dataset.map);
  const [down, across] = map.querySelectorAll("select");
  const table = map.querySelector("table");
  const heading = (text) => Object.assign(document.createElement("th"), { textContent: text });
  const draw = (other) => {
    if (down.selectedIndex === across.selectedIndex) other.selectedIndex = other.selectedIndex ? 0 : 1;
    const [a, b] = [down.selectedIndex, across.selectedIndex];
    const grid = a > b ? grids[a][b] : grids[b][a];
    const worst = Math.max(110, ...grid);
    table.replaceChildren();
    table.insertRow().append(heading(""), ...labels[b].map(heading));
    labels[a].forEach((label, y) => {
      const row = table.insertRow();
      row.append(heading(label));
      labels[b].forEach((_, x) => {
        const hundredths = grid[a > b ? y * labels[b].length + x : x * labels[a].length + y];
        const cell = row.insertCell();
        if (!hundredths) return;
        const heat = 1 - Math.log(hundredths / 100) / Math.log(worst / 100);
        cell.textContent = (hundredths / 100).toFixed(hundredths < 1000 ? 2 : 0);
        cell.style.background = `color-mix(in srgb, var(--heat) ${Math.round(8 + 92 * heat ** 2)}%, var(--card))`;
        cell.classList.toggle("least", hundredths === 100);
      });
    });
  };
  down.addEventListener("change", () => draw(across));
  across.addEventListener("change", () => draw(down));
  draw(across);
}
