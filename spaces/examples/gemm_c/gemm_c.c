/* C = beta C + alpha A B */
void gemm(int m, int n, int depth, float alpha, float beta,
          const float A[m][depth], const float B[depth][n], float C[m][n])
{
    for (int i = 0; i < m; i++) {
        for (int j = 0; j < n; j++)
            C[i][j] *= beta;
        for (int k = 0; k < depth; k++)
            for (int j = 0; j < n; j++)
                C[i][j] += alpha * A[i][k] * B[k][j];
    }
}
