//! A Cholesky factor that grows by one row at a time.

/// The lower triangle `L` of a positive definite matrix `L Lᵀ`.
#[derive(Clone, Default)]
pub struct Cholesky {
    rows: Vec<Vec<f64>>,
}

/// Several running sums, so that the compiler can use vectors.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let length = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>());
    let sums = a.iter().zip(b).fold([0.0; 8], |sums, (a, b)| {
        std::array::from_fn(|slot| sums[slot] + a[slot] * b[slot])
    });
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

impl Cholesky {
    /// Adds a row of the matrix, given up to its diagonal. The pivot is kept above `least`.
    pub fn push(&mut self, mut row: Vec<f64>, diagonal: f64, least: f64) {
        self.whiten(&mut row);
        row.push((diagonal - dot(&row, &row)).max(least).sqrt());
        self.rows.push(row);
    }

    /// Replaces `x` by `L⁻¹ x`.
    pub fn whiten(&self, x: &mut [f64]) {
        for (i, row) in self.rows.iter().enumerate() {
            x[i] = (x[i] - dot(&row[..i], x)) / row[i];
        }
    }

    /// `(L Lᵀ)⁻¹ x`.
    pub fn solve(&self, mut x: Vec<f64>) -> Vec<f64> {
        self.whiten(&mut x);
        for (i, row) in self.rows.iter().enumerate().rev() {
            let (before, own) = x.split_at_mut(i);
            own[0] /= row[i];
            before
                .iter_mut()
                .zip(row)
                .for_each(|(x, l)| *x -= l * own[0]);
        }
        x
    }

    /// The lower triangle of `(L Lᵀ)⁻¹`.
    pub fn inverse(&self) -> Vec<Vec<f64>> {
        // Column `j` of `L⁻¹`, from its diagonal down.
        let column = |j: usize| {
            let mut column = Vec::with_capacity(self.rows.len() - j);
            for (i, row) in self.rows.iter().enumerate().skip(j) {
                column.push((f64::from(i == j) - dot(&row[j..i], &column)) / row[i]);
            }
            column
        };
        let columns: Vec<Vec<f64>> = (0..self.rows.len()).map(column).collect();
        (0..columns.len())
            .map(|i| {
                (0..=i)
                    .map(|j| dot(&columns[i], &columns[j][i - j..]))
                    .collect()
            })
            .collect()
    }
}
