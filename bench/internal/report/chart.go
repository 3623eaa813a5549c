package report

import (
	"bytes"
	"image/color"
	"math"
	"os"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/fairloop/fairloop/bench/internal/metric"
)

var (
	chartFont = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 9}
	peerColor = color.RGBA{R: 0xb0, G: 0xb5, B: 0xbb, A: 0xff}
	ourColors = map[string]color.Color{
		"uring": color.RGBA{G: 0x62, B: 0xa8, A: 0xff}, "epoll": color.RGBA{R: 0x56, G: 0xb4, B: 0xe9, A: 0xff},
		"portable": color.RGBA{G: 0x9e, B: 0x73, A: 0xff},
	}
	chartGap   = vg.Points(14)
	panelWidth = vg.Points(330)
	barPitch   = vg.Points(16)
)

// Draw writes a grid of bar charts, one for each workload.
func (r Report) Draw(path string) error {
	const perLine, titleLines = 3, 3
	var (
		lines   = slices.Collect(slices.Chunk(r.Rows, perLine))
		heights []vg.Length
		total   vg.Length
	)
	for _, line := range lines {
		bars := 0
		for _, row := range line {
			bars = max(bars, len(row.Results))
		}
		heights = append(heights, barPitch*vg.Length(bars+titleLines)+chartGap)
		total += heights[len(heights)-1]
	}
	svg := vgsvg.New(panelWidth*vg.Length(len(lines[0])), total)
	page := draw.New(svg)
	page.SetColor(color.White) // or the text is lost on a dark page
	page.Fill(page.Path())
	top := total
	for y, line := range lines {
		for x, row := range line {
			panel, err := row.plot()
			if err != nil {
				return err
			}
			left, height := panelWidth*vg.Length(x), barPitch*vg.Length(len(row.Results)+titleLines)
			panel.Draw(draw.Canvas{Canvas: svg, Rectangle: vg.Rectangle{
				Min: vg.Point{X: left + chartGap/2, Y: top - chartGap/2 - height},
				Max: vg.Point{X: left + panelWidth - chartGap/2, Y: top - chartGap/2},
			}})
		}
		top -= heights[y]
	}
	var file bytes.Buffer
	if _, err := svg.WriteTo(&file); err != nil {
		return err
	}
	portable := bytes.ReplaceAll(file.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,sans-serif"))
	return os.WriteFile(path, portable, 0o644)
}

func (r Row) plot() (*plot.Plot, error) {
	p := plot.New()
	hint := ", less is better"
	if r.Metric.MoreIsBetter() {
		hint = ", more is better"
	} else if !r.Metric.Ranks() {
		hint = ""
	}
	p.Title.Text, p.Title.Padding = r.Name+": "+metric.Headings[r.Metric]+hint+"\n"+r.String(), barPitch/3
	p.Title.TextStyle.Font, p.Y.Tick.Label.Font = chartFont, chartFont
	var (
		names  []string
		values plotter.XYLabels
	)
	for _, result := range slices.Backward(r.Results) {
		value, position := result.Median(r.Metric), float64(len(names))
		text := cell(value, result.mark())
		if math.IsNaN(value) || value < 0 {
			value = 0
		}
		bar, err := plotter.NewBarChart(plotter.Values{value}, barPitch*0.75)
		if err != nil {
			return nil, err
		}
		bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width = true, position, peerColor, 0
		if ours, ok := ourColors[result.Contestant]; ok {
			bar.Color = ours
		}
		p.Add(bar)
		names = append(names, result.Contestant)
		values.XYs, values.Labels = append(values.XYs, plotter.XY{X: value, Y: position}), append(values.Labels, text)
	}
	labels, err := plotter.NewLabels(values)
	if err != nil {
		return nil, err
	}
	labels.Offset.X = 3
	for i := range labels.TextStyle {
		labels.TextStyle[i].Font, labels.TextStyle[i].YAlign = chartFont, draw.YCenter
	}
	p.Add(labels)
	if len(names) > 0 {
		p.NominalY(names...)
	}
	p.HideX()
	p.X.Min, p.X.Max = 0, max(p.X.Max*1.05, 1e-9)
	return p, nil
}
