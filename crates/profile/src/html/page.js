// @ts-check
// Searches and zooms the flame graphs. A frame is a button with its name, and then a row of the frames that it calls.
"use strict";

const measure = /** @type {HTMLSelectElement} */ (document.getElementById("measure"));
const search = /** @type {HTMLInputElement} */ (document.getElementById("search"));
const found = /** @type {HTMLOutputElement} */ (document.getElementById("found"));
const graphs = /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".flames"));

/**
 * Marks the frames whose names contain `text`.
 * @param {Element} frame
 * @param {string} text In lower case.
 * @returns {number} The bytes that were allocated within any of them.
 */
function highlight(frame, text) {
    const [button, callees] = frame.children;
    const matches = text !== "" && String(button.textContent).toLowerCase().includes(text);
    frame.classList.toggle("match", matches);
    let bytes = 0;
    for (const callee of callees.children) bytes += highlight(callee, text);
    return matches ? Number(frame.getAttribute("data-bytes")) : bytes;
}

/** Shows the chosen graph, with the search applied. */
function refresh() {
    for (const [index, graph] of graphs.entries()) {
        graph.hidden = index !== measure.selectedIndex;
        if (graph.hidden) continue;
        const root = graph.children[0];
        const share = highlight(root, search.value.toLowerCase()) / Number(root.getAttribute("data-bytes"));
        found.value = search.value === "" ? "" : `${(100 * share).toFixed(1)}% match.`;
    }
}

/**
 * Widens a frame and its callers to the whole graph.
 * @param {Element} graph
 * @param {Element} frame
 */
function zoom(graph, frame) {
    for (const each of graph.querySelectorAll(".frame")) each.classList.toggle("zoomed", each.contains(frame));
}

for (const graph of graphs) {
    graph.addEventListener("click", ({ target }) => {
        if (target instanceof HTMLButtonElement && target.parentElement) zoom(graph, target.parentElement);
    });
}
measure.addEventListener("change", refresh);
search.addEventListener("input", refresh);
refresh();
